// What a module cannot do. Every file and socket here is the test's own.
#include <netinet/in.h>
#include <poll.h>
#include <seccomp.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include <csignal>
#include <filesystem>
#include <fstream>

#include "absl/strings/match.h"
#include "shm/unix_socket.h"
#include "tests/support/run_node.h"
#include "tests/workers/fixture.h"

namespace nnmux::testing {
namespace {

namespace fs = std::filesystem;
using enum absl::StatusCode;

// A socket that listens on the loopback interface, and its port.
std::pair<UniqueFd, int> ListenOnLoopback() {
  UniqueFd fd(socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0));
  sockaddr_in address = {AF_INET, 0, {htonl(INADDR_LOOPBACK)}};
  socklen_t size = sizeof address;
  auto* const any = reinterpret_cast<sockaddr*>(&address);
  EXPECT_TRUE(bind(fd.get(), any, size) == 0 && listen(fd.get(), 1) == 0 &&
              getsockname(fd.get(), any, &size) == 0);
  return {std::move(fd), ntohs(address.sin_port)};
}

bool HasCaller(const UniqueFd& listener) {
  pollfd waiting = {listener.get(), POLLIN};
  return poll(&waiting, 1, 0) != 0;
}

class SandboxTest : public WorkersTest, public ::testing::WithParamInterface<SandboxKind> {
 protected:
  void SetUp() override {
    folder_.Write("secret", "secret");
    folder_.Write("readable/file", "text");
    folder_.Write("writable/file", "text");
    config_.sandbox = GetParam();
    faulty().paths = {folder_ / "read*"};
    faulty().devices = {folder_ / "writable", folder_ / "absent"};
    faulty().environment = {{"GIVEN", "yes"}};
    Configure();
    const absl::Status status = workers_.Probe("faulty").status();
    if (absl::StrContains(status.message(), "is not available")) GTEST_SKIP() << status;
    ASSERT_EQ(status, absl::OkStatus());
    ASSERT_EQ(Report().sandbox, GetParam() == SandboxKind::kLandlock ? "landlock" : "namespace");
  }

  bool Can(const std::string& verb, const std::string& object) {
    const absl::Status status = Do(Cat(verb, " ", object));
    EXPECT_TRUE(status.ok() || absl::StartsWith(status.message(), "no: ")) << status;
    return status.ok();
  }
};

TEST_P(SandboxTest, FilesOutsideTheListAreOutOfReach) {
  EXPECT_TRUE(Can("read", folder_ / "readable/file"));
  EXPECT_TRUE(Can("write", folder_ / "writable/file"));
  EXPECT_TRUE(Can("write", folder_ / "writable/new"));
  for (const char* verb : {"read", "write", "empty", "truncate", "chmod", "remove"}) {
    // In a namespace, creating a file makes one in the worker's own root.
    const bool could = Can(verb, folder_ / "secret");
    EXPECT_FALSE(could && std::string(verb) == "read");
    if (std::string(verb) != "read") {
      EXPECT_FALSE(Can(verb, folder_ / "readable/file")) << verb;
    }
  }
  EXPECT_EQ(fs::file_size(folder_ / "secret"), 6);
  EXPECT_EQ(fs::status(folder_ / "secret").permissions() & fs::perms::owner_exec, fs::perms::none);
  EXPECT_FALSE(Can("read", folder_ / "readable/../secret"));
  EXPECT_FALSE(Can("write", folder_ / "readable/new"));
  EXPECT_TRUE(Do("put key entry").ok());
  EXPECT_FALSE(Can("read", fs::directory_iterator(config_.cache_folder)->path()));
}

TEST_P(SandboxTest, SocketsAreOutOfReach) {
  const auto [tcp, port] = ListenOnLoopback();
  // Even in a folder that it may write to.
  const UniqueFd local = ListenUnix(folder_ / "writable/socket").value();
  EXPECT_FALSE(Can("tcp", Cat(port)));
  EXPECT_FALSE(Can("unix", folder_ / "writable/socket"));
  EXPECT_FALSE(HasCaller(tcp));
  EXPECT_FALSE(HasCaller(local));
}

TEST_P(SandboxTest, TheDaemonAndOtherWorkersAreOutOfReach) {
  const auto bobs = Bind({}, "bob");
  for (const std::string& pid : {Cat(getpid()), Ask("pid", "bob")}) {
    EXPECT_FALSE(Can("signal", pid));
    EXPECT_FALSE(Can("trace", pid));
    EXPECT_FALSE(Can("read", Cat("/proc/", pid, "/status")));
    EXPECT_FALSE(Can("read", Cat("/proc/", pid, "/root", folder_ / "readable/file")));
  }
  EXPECT_TRUE(Can("signal", Ask("pid")));
  EXPECT_TRUE(Can("read", "/proc/self/maps"));
  EXPECT_FALSE(Can("fifo", ""));
  std::stringstream status;
  status << std::ifstream(Cat("/proc/", Ask("pid"), "/status")).rdbuf();
  EXPECT_THAT(status.str(), ::testing::HasSubstr("CapPrm:\t0000000000000000"));
  EXPECT_THAT(status.str(), ::testing::HasSubstr("NoNewPrivs:\t1"));
}

TEST_P(SandboxTest, ItHasAScratchFolderAndAnEnvironmentOfItsOwn) {
  setenv("DAEMONS", "yes", 1);
  EXPECT_EQ(Ask("getenv DAEMONS"), "unset");
  EXPECT_EQ(Ask("getenv GIVEN"), "yes");
  const std::string scratch = Ask("getenv TMPDIR");
  EXPECT_EQ(Ask("getenv LD_LIBRARY_PATH").find(scratch), std::string::npos);
  EXPECT_TRUE(Can("write", scratch + "/file"));
  // The daemon sees the same folder, in which it puts plugins.
  EXPECT_TRUE(fs::exists(scratch + "/file"));
  EXPECT_FALSE(Do(Cat("read ", scratch, "/file"), "bob").ok());
  // As a driver runs a linker. The program is in the same sandbox.
  EXPECT_TRUE(Can("execute", "cat<" + folder_ / "readable/file"));
  EXPECT_FALSE(Can("execute", "cat<" + folder_ / "secret"));
  EXPECT_FALSE(Do("exit").ok());
  EXPECT_FALSE(fs::exists(scratch));
}

TEST_P(SandboxTest, AnOpenClDriverCanBuildAndRunKernels) {
  const auto backend = workers_.Open("opencl", {});
  for (const BackendReport& report : workers_.Survey(/*probe=*/false)) {
    if (report.name == "opencl" && report.state == "absent" && report.sandbox.empty())
      GTEST_SKIP() << backend.status();
  }
  ASSERT_EQ(backend.status(), absl::OkStatus());
  const RunOptions options{.compile = [&](Graph graph, const Backend&) {
    return (*backend)->Compile(std::move(graph));
  }};
  EXPECT_TRUE(Gives(RunNode({"Relu"}, {Tensor::Vector<float>({-1, 2})}, 1, {}, options),
                    {Tensor::Vector<float>({0, 2})}));
}

INSTANTIATE_TEST_SUITE_P(Kinds, SandboxTest,
                         ::testing::Values(SandboxKind::kLandlock, SandboxKind::kNamespace),
                         [](const auto& info) {
                           return info.index == 0 ? "Landlock" : "Namespace";
                         });

// Workers inherit the filter, and so see a kernel without these calls.
void RemoveSystemCalls(std::initializer_list<int> calls) {
  scmp_filter_ctx filter = seccomp_init(SCMP_ACT_ALLOW);
  seccomp_attr_set(filter, SCMP_FLTATR_CTL_TSYNC, 1);
  for (const int call : calls) seccomp_rule_add(filter, SCMP_ACT_ERRNO(ENOSYS), call, 0);
  ASSERT_EQ(seccomp_load(filter), 0);
  seccomp_release(filter);
}

// In a process of its own, since a filter is for good.
void InChildProcess(const std::function<void(Workers&, WorkersConfig)>& body) {
  const pid_t child = fork();
  if (child == 0) {
    {
      Workers workers(1);
      body(workers, {.module_folders = {NNMUX_TEST_MODULES}});
    }
    _exit(::testing::Test::HasFailure() ? 1 : 0);
  }
  int status = -1;
  waitpid(child, &status, 0);
  EXPECT_EQ(status, 0);
}

TEST(OldKernel, GetsANamespaceAndWithNeitherWorkersAreOffUnlessConfigured) {
  InChildProcess([](Workers& workers, WorkersConfig config) {
    const auto probe = [&] {
      ++config.most;  // Any change has it ask again.
      workers.Configure(config);
      return workers.Probe("faulty").status();
    };
    const auto sandbox = [&] {
      for (const BackendReport& report : workers.Survey(false)) {
        if (report.name == "faulty") return report.sandbox;
      }
      return std::string();
    };
    RemoveSystemCalls({SCMP_SYS(landlock_create_ruleset)});
    const absl::Status status = probe();
    EXPECT_TRUE(status.ok() ? sandbox() == "namespace"
                            : absl::StrContains(status.message(), "namespace is not available"));
    RemoveSystemCalls({SCMP_SYS(unshare)});
    EXPECT_THAT(probe(), Fails(kUnavailable, "workers.sandbox = \"none\""));
    config.sandbox = SandboxKind::kNone;
    EXPECT_EQ(probe(), absl::OkStatus());
    EXPECT_EQ(sandbox(), "none");
  });
}

TEST_F(WorkersTest, WithNoSandboxTheSameFilesAreInReach) {
  config_.sandbox = SandboxKind::kNone;
  Configure();
  EXPECT_EQ(Do("read " + folder_.Write("secret", "secret")), absl::OkStatus());
}

TEST_F(WorkersTest, MemoryCanBeLimited) {
#ifdef __SANITIZE_ADDRESS__
  GTEST_SKIP() << "the sanitizer's own memory is over any limit";
#endif
  faulty().memory = 256 << 20;
  Configure();
  EXPECT_TRUE(Do("allocate 1000000").ok());
  EXPECT_THAT(Do("allocate 1000000000"), Fails(kResourceExhausted, "out of memory"));
}

}  // namespace
}  // namespace nnmux::testing
