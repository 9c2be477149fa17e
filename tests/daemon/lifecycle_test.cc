// How the daemon starts and stops, and how clients come and go.
#include <poll.h>
#include <sys/resource.h>

#include <csignal>
#include <fstream>
#include <thread>

#include "shm/unix_socket.h"
#include "tests/daemon/fixture.h"

namespace nnmux::testing {
namespace {

namespace fs = std::filesystem;
using namespace std::chrono_literals;
using Lifecycle = DaemonTest;

// Sockets that have connected and said nothing.
std::vector<UniqueFd> ConnectSilently(const std::string& socket, int count) {
  std::vector<UniqueFd> fds(count);
  for (UniqueFd& fd : fds) fd = ConnectUnix(socket, 20s).value();
  return fds;
}

bool HangsUp(const UniqueFd& fd) {
  char byte = 0;
  return read(fd.get(), &byte, 1) == 0;
}

bool HasSaid(const Process& process, const char* text) {
  return Eventually([&] { return process.Output().find(text) != std::string::npos; });
}

TEST(Starting, TellsWrongUsageFromFailure) {
  const TempFolder folder;
  const auto run = [&](const char* flag, const std::string& value) {
    return Process({DaemonProgram(), "--socket", folder / "s", flag, value}).Wait();
  };
  EXPECT_EQ(run("--threads", "0"), 2);
  EXPECT_EQ(run("--nonsense", "1"), 2);
  EXPECT_EQ(run("--models", folder / "absent"), 1);
  EXPECT_TRUE(fs::is_empty(folder.path()));
}

TEST(Starting, NeverDeletesWhatIsNotASocket) {
  const TempFolder folder;
  Process daemon({DaemonProgram(), "--socket", folder.Write("precious", "data")});
  EXPECT_EQ(daemon.Wait(), 1);
  EXPECT_THAT(daemon.Output(), HasSubstr("precious': it exists and is not a socket"));
  EXPECT_EQ(fs::file_size(folder / "precious"), 4);
}

TEST(Starting, ReplacesAStaleSocketAtALongPath) {
  const TempFolder folder;
  const std::string socket = folder / (std::string(150, 'd') + "/" + std::string(150, 's'));
  { const TestDaemon killed({}, socket); }
  ASSERT_TRUE(fs::is_socket(socket));
  EXPECT_TRUE(Fails(NNMUX_UNAVAILABLE, "cannot reach", [&] { Client client(socket); }));
  TestDaemon daemon({}, socket);
  const Counter counter(Client(socket), 2);
  counter.binding.Run();
  EXPECT_EQ(counter.total(), 2);
}

TEST(Starting, TakesItsThreadsFromTheAffinityMask) {
  cpu_set_t all;
  cpu_set_t one;
  ASSERT_EQ(sched_getaffinity(0, sizeof all, &all), 0);
  CPU_ZERO(&one);
  CPU_SET(sched_getcpu(), &one);
  ASSERT_EQ(sched_setaffinity(0, sizeof one, &one), 0);
  const TestDaemon daemon(std::vector<std::string>{});
  sched_setaffinity(0, sizeof all, &all);
  EXPECT_EQ(NumberAt(Client(daemon.socket()).Status(), "/threads"), 1);
}

TEST_F(Lifecycle, ASecondDaemonRefusesALiveSocket) {
  Process second({DaemonProgram(), "--socket", daemon_.socket()});
  EXPECT_EQ(second.Wait(), 1);
  EXPECT_THAT(second.Output(), HasSubstr("already listening"));
  EXPECT_EQ(NumberAt(Client(daemon_.socket()).Status(), "/pid"), daemon_.process().pid());
}

TEST_F(Lifecycle, KilledClientsLoseEverythingAndTheirRunsStop) {
  std::vector<std::unique_ptr<Process>> clients(4);
  for (auto& client : clients) client = StartClient("busy");
  for (const auto& client : clients) ASSERT_TRUE(HasSaid(*client, "ready")) << client->Output();
  EXPECT_EQ(Status("/models/0/clients"), 4);
  EXPECT_EQ(Status("/bindings"), 4);
  clients.clear();
  EXPECT_TRUE(Eventually([&] { return Status("/clients") == 1 && Status("/models") == 0; }));
}

TEST_F(Lifecycle, ClientsMayBeKilledAtAnyPoint) {
  const auto start = std::chrono::steady_clock::now();
  ASSERT_EQ(StartClient("check")->Wait(), 0);
  const auto life = std::chrono::steady_clock::now() - start;
  constexpr int kPoints = 40;
  for (int point = 0; point < kPoints; ++point) {
    const auto client = StartClient("check");
    std::this_thread::sleep_for(life * point / kPoints);
  }
  EXPECT_TRUE(Eventually([&] { return Status("/clients") == 1; }));
}

TEST_F(Lifecycle, AForkedChildDoesNotKeepADeadClientsSession) {
  ASSERT_EQ(StartClient("orphan")->Wait(), 0);
  EXPECT_TRUE(Eventually([&] { return Status("/clients") == 1 && Status("/models") == 0; }));
}

TEST_F(Lifecycle, OtherUsersSeeOnlyTheirOwn) {
  if (geteuid() != 0) GTEST_SKIP() << "only root can act as other users";
  const api::Model secret = Load(client_, ReluModel(), {.label = "secret"});
  const auto neighbour = StartClient("busy", "60001");
  ASSERT_TRUE(HasSaid(*neighbour, "ready")) << neighbour->Output();
  const auto asker = StartClient("status", "60002");
  ASSERT_EQ(asker->Wait(), 0) << asker->Output();
  EXPECT_EQ(NumberAt(asker->Output(), "/clients"), 1);
  EXPECT_EQ(NumberAt(asker->Output(), "/clients/0/uid"), 60002);
  EXPECT_EQ(NumberAt(asker->Output(), "/models"), 1);
  EXPECT_EQ(NumberAt(asker->Output(), "/models/0/clients"), 1);
  EXPECT_EQ(Status("/clients"), 1);  // Not even root sees more through this socket.
}

class FewConnections : private TempFolder, public DaemonTest {
 protected:
  FewConnections() : DaemonTest({"--config", Write("nnmux.toml", "limits.connections = 8")}) {}
};

TEST_F(FewConnections, SilentOnesAreLimitedAndTimeOut) {
  const std::vector<UniqueFd> silent = ConnectSilently(daemon_.socket(), 7);
  EXPECT_TRUE(Fails(NNMUX_RESOURCE_EXHAUSTED, "8 connections", [&] { Client(daemon_.socket()); }));
  const std::vector<UniqueFd> refused = ConnectSilently(daemon_.socket(), 100);
  EXPECT_TRUE(Fails(NNMUX_UNAVAILABLE, "too many connections", [&] { Client(daemon_.socket()); }));
  for (const UniqueFd& fd : silent) ASSERT_TRUE(HangsUp(fd));
  EXPECT_EQ(NumberAt(Client(daemon_.socket()).Status(), "/clients"), 2);
}

TEST_F(Lifecycle, ClosedConnectionsStopCounting) {
  for (int round = 0; round < 1100; ++round) ASSERT_NO_THROW(Client(daemon_.socket()));
}

TEST_F(Lifecycle, OutOfFdsItRefusesAndRecovers) {
#if defined(__SANITIZE_ADDRESS__)
  GTEST_SKIP() << "the sanitizer's check of virtual calls needs fds of its own";
#endif
  const Counter counter(client_, 5);
  const pid_t pid = daemon_.process().pid();
  rlimit normal = {};
  ASSERT_EQ(prlimit(pid, RLIMIT_NOFILE, nullptr, &normal), 0);
  const rlimit tight = {64, normal.rlim_max};
  ASSERT_EQ(prlimit(pid, RLIMIT_NOFILE, &tight, nullptr), 0);
  {
    const std::vector<UniqueFd> crowd = ConnectSilently(daemon_.socket(), 200);
    EXPECT_TRUE(HangsUp(crowd.back()));
    EXPECT_TRUE(Fails(NNMUX_RESOURCE_EXHAUSTED, "the daemon: out of file descriptors",
                      [&] { client_.CreateBuffer(1); }));
    counter.binding.Run();
    EXPECT_EQ(counter.total(), 5);
  }
  EXPECT_TRUE(Eventually([&] { return StartClient("check")->Wait() == 0; }));
}

TEST(Stopping, FinishesWorkInProgressAndRefusesMore) {
  TestDaemon daemon;
  const Client client(daemon.socket());
  const Counter brief(client, 200'000);
  const Counter endless(client, Counter::kEndless);
  const Counter late(client, 1);
  brief.binding.Submit();
  endless.binding.Submit();
  daemon.process().Signal(SIGTERM);
  EXPECT_TRUE(Eventually([&] { return !fs::exists(daemon.socket()); }));
  brief.binding.Wait();
  EXPECT_EQ(brief.total(), 200'000);
  EXPECT_TRUE(Fails(NNMUX_UNAVAILABLE, "stop", [&] { late.binding.Run(); }));
  EXPECT_TRUE(Fails(NNMUX_UNAVAILABLE, "stop", [&] { Load(client, ReluModel()); }));

  const TestDaemon successor({}, daemon.socket());
  EXPECT_TRUE(Fails(NNMUX_UNAVAILABLE, "it has stopped", [&] { endless.binding.Wait(); }));
  EXPECT_EQ(daemon.process().Wait(), 0);
  EXPECT_THAT(daemon.process().Output(), Not(HasSubstr("without waiting")));
  EXPECT_TRUE(fs::is_socket(daemon.socket()));
}

TEST(Stopping, ByAKillFailsEveryKindOfCall) {
  TestDaemon daemon;
  const Client client(daemon.socket());
  const api::Model model = Load(client, CountingModel());
  const Counter blocking(client, Counter::kEndless);
  const Counter polled(client, Counter::kEndless);
  const Counter unused(client, 1);
  const auto fails = [&](const std::function<void()>& call) {
    EXPECT_TRUE(Fails(NNMUX_UNAVAILABLE, daemon.socket(), call));
  };
  const std::vector<int64_t> trips = {Counter::kEndless};
  polled.binding.Submit();
  const std::jthread callers[] = {
      std::jthread(fails, [&] { blocking.binding.Run(); }),
      std::jthread(fails, [&] { model.InferInline({api::TensorView::Of(trips, {})}); })};
  std::this_thread::sleep_for(100ms);
  daemon.process().Signal(SIGKILL);
  daemon.process().Wait();

  pollfd entry = {.fd = polled.binding.fd(), .events = POLLIN};
  EXPECT_EQ(poll(&entry, 1, 20'000), 1);
  fails([&] { polled.binding.Wait(); });
  fails([&] { unused.binding.Run(); });
  fails([&] { client.CreateBuffer(1); });
  fails([&] { client.Status(); });
}

}  // namespace
}  // namespace nnmux::testing
