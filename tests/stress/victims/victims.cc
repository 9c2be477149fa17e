// Real clients, cut off at eight points of their lives:  victims SOCKET MODEL SEED COUNT kill|stop
//
// MODEL is the file of SummingModel(). This forks COUNT clients in groups of 32, which spares each
// the loading of gRPC's libraries, and kills each group at once. With `stop` it first stops a
// group, prints "stopped", and lets it go on after a SIGUSR1. It exits with 0 if every client lived
// until it was killed, and so had no error and no wrong answer.
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include <csignal>
#include <cstdio>
#include <fstream>
#include <sstream>
#include <thread>

#include "nnmux/nnmux.hpp"
#include "shm/channel.h"
#include "shm/unix_socket.h"
#include "tests/stress/summing.h"
#include "tests/support/dice.h"

namespace nnmux::testing {
namespace {

using namespace std::chrono_literals;

constexpr int64_t kGroupSize = 32;
// If the daemon stops answering, this ends the program and its clients with it.
constexpr unsigned kMostSecondsForAGroup = 100;

enum Point {
  kGreeting,
  kConnecting,
  kLoading,
  kSharingBuffers,
  kBinding,
  kCallingInline,
  kRunning,
  kCompleting,
  kPoints
};

void Require(bool condition, const char* failure) {
  if (!condition) throw std::runtime_error(failure);
}

struct Pipe {
  Pipe() {
    int ends[2];
    Require(pipe(ends) == 0, "cannot make a pipe");
    reader.Reset(ends[0]);
    writer.Reset(ends[1]);
  }
  // Until nobody has the other end.
  void Await() {
    writer.Reset();
    char none = 0;
    Require(TEMP_FAILURE_RETRY(read(reader.get(), &none, 1)) == 0, "cannot wait");
  }

  UniqueFd reader;
  UniqueFd writer;
};

// Clients wait for each other just before their points, so that all reach them together.
struct Group {
  void AwaitOthers() {
    prepared.writer.Reset();
    released.Await();
  }
  void Arrive() { arrived.writer.Reset(); }
  [[noreturn]] void Repeat(const std::function<void()>& action) {
    AwaitOthers();
    Arrive();
    while (true) action();
  }

  std::string socket;
  std::string model;
  uint32_t number = 0;
  Pipe prepared;
  Pipe released;
  Pipe arrived;
};

// Each point has two variants.
[[noreturn]] void Live(Group& group, Point point, bool variant) {
  if (point == kGreeting) {
    group.AwaitOthers();
    const UniqueFd stream = ConnectUnix(group.socket, 20s).value();
    if (variant) Require(channel::Send(stream.get(), channel::Hello()).ok(), "cannot greet");
    group.Repeat(pause);
  }
  const ConnectOptions once = {.never_reconnect = true};
  if (point == kConnecting) {
    group.Repeat([&] {
      const Client client(group.socket, once);
      if (variant) client.Status();
    });
  }
  const Client client(group.socket, once);
  if (point == kLoading) {
    // With a doc_string, it is a model that the daemon has yet to compile.
    const std::string note = std::to_string(group.number);
    const std::string bytes =
        group.model +
        (variant ? "\x32" + std::string(1, static_cast<char>(note.size())) + note : "");
    group.Repeat([&] { client.LoadBytes(bytes.data(), bytes.size()); });
  }
  if (point == kSharingBuffers) {
    group.Repeat([&] {
      variant ? client.AllocateBuffer(sizeof(Summing), NNMUX_MEMFD)
              : client.CreateBuffer(sizeof(Summing));
    });
  }
  const api::Model model = client.LoadBytes(group.model.data(), group.model.size());
  if (point == kCallingInline) {
    // The answer is more than a socket holds.
    const std::vector<float> x(variant ? 1 : 1 << 16, 2);
    const std::vector<int64_t> trips = {variant ? Summing::kEndless : 1};
    group.Repeat([&] {
      const Result result =
          model.InferInline({TensorView::Of(trips, {}), TensorView::Of(x, {std::ssize(x)})});
      Require(result[0].ToVector<float>() == x, "a wrong inline answer");
    });
  }
  const api::Buffer buffer = client.CreateBuffer(sizeof(Summing));
  Summing& tensors = *buffer.data<Summing>();
  const auto bind = [&](const CallOptions& options = {}) {
    return model.Bind({Region(buffer, offsetof(Summing, trips), sizeof tensors.trips),
                       Region(buffer, offsetof(Summing, x), sizeof tensors.x, {Summing::kWidth})},
                      {Region(buffer, offsetof(Summing, y), sizeof tensors.y)}, options);
  };
  if (point == kBinding) {
    group.Repeat([&] {
      const api::Stream stream = variant ? model.OpenStream() : api::Stream(nullptr);
      bind({.stream = variant ? &stream : nullptr});
    });
  }
  const api::Binding binding = bind();
  const auto check = [&] {
    tensors.Prepare(2);
    binding.Run();
    Require(tensors.IsRight(), "a wrong answer");
  };
  if (point == kCompleting) {
    if (variant) binding.fd();
    group.Repeat(check);
  }
  check();
  const api::Binding follower = variant ? bind() : api::Binding(nullptr);
  group.AwaitOthers();
  tensors.trips = Summing::kEndless;
  binding.Submit();
  if (variant) follower.SubmitWith({.after = &binding});
  group.Arrive();
  binding.Wait();
  throw std::runtime_error("an endless run has ended");
}

// Returns a pidfd.
UniqueFd Start(Group& group, int64_t index) {
  const pid_t parent = getpid();
  const pid_t pid = fork();
  Require(pid >= 0, "cannot fork");
  if (pid > 0) return UniqueFd(static_cast<int>(syscall(SYS_pidfd_open, pid, 0)));
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  group.released.writer.Reset();
  try {
    if (getppid() == parent) {
      Live(group, static_cast<Point>(index % kPoints), index / kPoints % 2 == 1);
    }
  } catch (const std::exception& error) {
    std::fprintf(stderr, "at point %d: %s\n", static_cast<int>(index % kPoints), error.what());
  }
  _exit(1);
}

void SignalAll(const std::vector<UniqueFd>& children, int signal) {
  for (const UniqueFd& child : children) {
    Require(syscall(SYS_pidfd_send_signal, child.get(), signal, nullptr, 0) == 0, "cannot signal");
  }
}

void AwaitAll(const std::vector<UniqueFd>& children, int event, int signal) {
  for (const UniqueFd& child : children) {
    siginfo_t info = {};
    Require(waitid(P_PIDFD, child.get(), &info, event | WEXITED) == 0 &&
                info.si_code != CLD_EXITED && info.si_status == signal,
            "a client ended by itself");
  }
}

void StopForAWhile(const std::vector<UniqueFd>& children) {
  SignalAll(children, SIGSTOP);
  AwaitAll(children, WSTOPPED, SIGSTOP);
  sigset_t go_on;
  sigemptyset(&go_on);
  sigaddset(&go_on, SIGUSR1);
  sigprocmask(SIG_BLOCK, &go_on, nullptr);
  std::puts("stopped");
  std::fflush(stdout);
  TEMP_FAILURE_RETRY(sigwaitinfo(&go_on, nullptr));
  SignalAll(children, SIGCONT);
  std::this_thread::sleep_for(30ms);
}

int Main(const std::vector<std::string>& arguments) try {
  Require(arguments.size() == 5, "usage: victims SOCKET MODEL SEED COUNT kill|stop");
  std::ostringstream model;
  model << std::ifstream(arguments[1]).rdbuf();
  Dice dice(std::stoul(arguments[2]));
  for (int64_t next = 0, count = std::stoll(arguments[3]); next < count;) {
    alarm(kMostSecondsForAGroup);
    Group group{arguments[0], model.str(), static_cast<uint32_t>(dice.engine())};
    std::vector<UniqueFd> children;
    while (next < count && std::ssize(children) < kGroupSize) {
      children.push_back(Start(group, next++));
    }
    group.prepared.Await();
    group.released.writer.Reset();
    group.arrived.Await();
    std::this_thread::sleep_for(std::chrono::microseconds(dice.Between(0, 10'000)));
    if (arguments[4] == "stop") StopForAWhile(children);
    SignalAll(children, SIGKILL);
    AwaitAll(children, WEXITED, SIGKILL);
  }
  return 0;
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}

}  // namespace
}  // namespace nnmux::testing

int main(int argc, char** argv) { return nnmux::testing::Main({argv + 1, argv + argc}); }
