// What [cpu] makes of the daemon's threads and memory, as the kernel reports it.
#include <sched.h>

#include <fstream>

#include "base/status.h"
#include "tests/daemon/configured.h"

namespace nnmux::testing {
namespace {

using CpuSettings = ConfiguredTest;

struct Thread {
  bool IsIn(const char* pool) const { return name.starts_with(pool); }

  std::string name;
  int fifo_priority;
  cpu_set_t cores;
};

std::vector<Thread> ThreadsOf(const Process& process) {
  std::vector<Thread> threads;
  for (const auto& task :
       std::filesystem::directory_iterator(Cat("/proc/", process.pid(), "/task"))) {
    const pid_t id = std::stoi(task.path().filename());
    Thread thread = {};
    sched_param parameters = {};
    std::ifstream(task.path() / "comm") >> thread.name;
    if (sched_getparam(id, &parameters) != 0) continue;
    sched_getaffinity(id, sizeof thread.cores, &thread.cores);
    thread.fifo_priority = parameters.sched_priority;
    threads.push_back(thread);
  }
  return threads;
}

// A line of /proc/PID/smaps_rollup.
size_t BytesOf(const Process& process, const std::string& label) {
  std::ifstream file(Cat("/proc/", process.pid(), "/smaps_rollup"));
  for (std::string word; file >> word && word != label;) {
  }
  size_t kibibytes = 0;
  file >> kibibytes;
  return kibibytes << 10;
}

bool Listens(const Process& daemon) {
  return Eventually([&] { return daemon.Output().find("listening on") != std::string::npos; });
}

TEST_F(CpuSettings, CoresConfineThePoolAndSetItsSize) {
  const int core = sched_getcpu();
  Start(Cat("cpu.cores = [", core, "]"));
  EXPECT_EQ(NumberAt(Client(socket()).Status(), "/threads"), 1);
  int confined = 0;
  for (const Thread& thread : ThreadsOf(process())) {
    if (!thread.IsIn("realtime") && !thread.IsIn("normal") && !thread.IsIn("background")) continue;
    confined += CPU_COUNT(&thread.cores) == 1 && CPU_ISSET(core, &thread.cores);
  }
  EXPECT_EQ(confined, 3);
}

TEST_F(CpuSettings, OnlyRealtimeWorkHasARealtimePriorityHoweverTheDaemonWasStarted) {
  if (Process({"chrt", "-f", "20", "true"}).Wait() != 0) GTEST_SKIP() << "SCHED_FIFO is refused";
  const Process daemon({"chrt", "-f", "20", DaemonProgram(), "--socket", socket(), "--config",
                        folder_.Write("nnmux.toml", "cpu = {threads = 2, realtime_priority = 7}")});
  ASSERT_TRUE(Listens(daemon)) << daemon.Output();
  EXPECT_TRUE(Works(Client(socket())));
  int realtime = 0;
  for (const Thread& thread : ThreadsOf(daemon)) {
    EXPECT_EQ(thread.fifo_priority, thread.IsIn("realtime") ? 7 : 0) << thread.name;
    realtime += thread.IsIn("realtime");
  }
  EXPECT_EQ(realtime, 2);
}

TEST_F(CpuSettings, WhatTheKernelRefusesIsLoggedOnceAndDoneWithout) {
  std::vector<std::string> command = {
      "prlimit",         "--rtprio=0",
      "--memlock=65536", DaemonProgram(),
      "--socket",        socket(),
      "--config",        folder_.Write("nnmux.toml", "cpu.lock_memory = true")};
  if (geteuid() == 0) {
    command.insert(command.begin(), {"setpriv", "--bounding-set=-sys_nice,-ipc_lock"});
  }
  const Process daemon(command);
  ASSERT_TRUE(Listens(daemon)) << daemon.Output();
  EXPECT_TRUE(Works(Client(socket())));
  const std::string log = daemon.Output();
  EXPECT_THAT(log, HasSubstr("memory is not locked: it needs CAP_IPC_LOCK"));
  EXPECT_THAT(log, HasSubstr("SCHED_FIFO at priority 40: Operation not permitted"));
  EXPECT_EQ(log.find("SCHED_FIFO"), log.rfind("SCHED_FIFO"));
}

TEST_F(CpuSettings, LockedMemoryLeavesAHugeEmptyBufferEmpty) {
#if defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__)
  GTEST_SKIP() << "sanitizers ignore mlockall()";
#endif
  Start("cpu.lock_memory = true\nlimits.mapped_memory = '2 GiB'");
  if (process().Output().find("not locked") != std::string::npos) GTEST_SKIP() << "it is refused";
  const Client client(socket());
  EXPECT_TRUE(Works(client));
  EXPECT_GT(BytesOf(process(), "Locked:"), BytesOf(process(), "Pss:") * 9 / 10);
  const api::Buffer buffer = client.CreateBuffer(1 << 30);
  EXPECT_LT(process().ResidentBytes(), 200 << 20);
}

}  // namespace
}  // namespace nnmux::testing
