// The daemon has 64 fds, 500 callers connect, and some send 253 fds in one message.
#include <sys/resource.h>
#include <sys/socket.h>

#include <fstream>

#include "tests/stress/soak.h"
// After raw_client.h.
#include "tests/daemon/configured.h"
#include "tests/stress/injector.h"

namespace nnmux::testing {
namespace {

using namespace std::chrono_literals;

constexpr rlim_t kLimit = 64;
constexpr int kCallers = 500;
constexpr int kMostFdsInAMessage = 253;  // The kernel's SCM_MAX_FD.

class FdLimit {
 public:
  FdLimit(pid_t pid, rlim_t limit) : pid_(pid) {
    EXPECT_EQ(prlimit(pid_, RLIMIT_NOFILE, nullptr, &before_), 0);
    const rlimit tight = {limit, before_.rlim_max};
    EXPECT_EQ(prlimit(pid_, RLIMIT_NOFILE, &tight, nullptr), 0);
  }
  ~FdLimit() { prlimit(pid_, RLIMIT_NOFILE, &before_, nullptr); }

 private:
  const pid_t pid_;
  rlimit before_ = {};
};

bool IsReadable(int fd, std::chrono::milliseconds limit) {
  pollfd entry = {.fd = fd, .events = POLLIN};
  return poll(&entry, 1, static_cast<int>(limit.count())) == 1;
}

// Sends `message` with the writing end of a pipe, many times over. Returns the other end, which
// hangs up when the last of those has been closed.
template <typename Message>
UniqueFd SendWithManyFds(int socket, Message message) {
  int ends[2];
  EXPECT_EQ(pipe2(ends, O_CLOEXEC), 0);
  const UniqueFd sent(ends[1]);
  const std::vector<int> fds(kMostFdsInAMessage, sent.get());
  alignas(cmsghdr) char control[CMSG_SPACE(kMostFdsInAMessage * sizeof(int))] = {};
  iovec data = {&message, sizeof message};
  const msghdr header = {
      .msg_iov = &data, .msg_iovlen = 1, .msg_control = control, .msg_controllen = sizeof control};
  cmsghdr* const part = CMSG_FIRSTHDR(&header);
  *part = {CMSG_LEN(fds.size() * sizeof(int)), SOL_SOCKET, SCM_RIGHTS};
  std::memcpy(CMSG_DATA(part), fds.data(), fds.size() * sizeof(int));
  // The daemon may have hung up already, and since Linux 6.16 takes no fds on a connection.
  if (sendmsg(socket, &header, MSG_NOSIGNAL) < 0) {
    EXPECT_THAT(errno, ::testing::AnyOf(EPIPE, ECONNRESET, EPERM));
  }
  return UniqueFd(ends[0]);
}

// Some say nothing, some greet, and some begin to speak gRPC, with or without fds.
std::vector<UniqueFd> Crowd(const std::string& socket, Dice& dice, std::vector<UniqueFd>& pipes) {
  constexpr auto kPreface = std::to_array({'P', 'R', 'I', ' ', '*'});
  std::vector<UniqueFd> callers(kCallers);
  for (UniqueFd& caller : callers) {
    caller = ConnectUnix(socket, RawClient::kPatience).value();
    const auto say = [&](const auto& message) {
      if (dice.OneIn(20)) return pipes.push_back(SendWithManyFds(caller.get(), message));
      channel::Send(caller.get(), message).IgnoreError();
    };
    const int64_t kind = dice.Between(0, 2);
    if (kind == 1) say(channel::Hello());
    if (kind == 2) say(kPreface);
  }
  return callers;
}

// The event loop is the main thread.
std::chrono::nanoseconds EventLoopTime(pid_t pid) {
  int64_t nanoseconds = -1;
  std::ifstream(Cat("/proc/", pid, "/schedstat")) >> nanoseconds;
  EXPECT_GE(nanoseconds, 0);
  return std::chrono::nanoseconds(nanoseconds);
}

void ExpectNoSpin(pid_t pid) {
  constexpr auto kWatched = 200ms;
  const std::chrono::nanoseconds before = EventLoopTime(pid);
  std::this_thread::sleep_for(kWatched);
  EXPECT_LT(EventLoopTime(pid) - before, kWatched / 10) << "the event loop spins";
}

void ExpectDroppedForManyFds(const RawClient& sender, std::vector<UniqueFd>& pipes) {
  pipes.push_back(
      SendWithManyFds(sender.channel.get(), channel::Request{channel::Kind::kAddBuffer}));
  // With no room for even one, the daemon cannot tell how many there were.
  channel::Reply reply;
  if (channel::Receive(sender.channel.get(), reply, 0).ok()) {
    EXPECT_TRUE(absl::IsResourceExhausted(reply.ToStatus())) << reply.ToStatus();
  } else {
    EXPECT_THAT(sender.ring->Farewell(), HasSubstr("too many fds"));
  }
}

// What needs no new fd goes on, and the rest is refused with the cause.
void ExpectServedOrTold(const Client& client, const Counter& counter) {
  counter.binding.Run();
  EXPECT_EQ(counter.total(), 5);
  const std::function<void()> calls[] = {[&] { client.CreateBuffer(1); },
                                         [&] { client.AllocateBuffer(1); },
                                         [&] { Load(client, SubtractModel()); },
                                         [&] { counter.binding.fd(); }, [&] { client.Status(); }};
  for (const std::function<void()>& call : calls) {
    try {
      call();
    } catch (const Error& error) {
      EXPECT_EQ(error.code(), NNMUX_RESOURCE_EXHAUSTED) << error.what();
    }
  }
}

bool TakesANewClient(const std::string& socket) try {
  return Works(Client(socket, {.never_reconnect = true}));
} catch (const Error&) {
  return false;
}

void RunOutOfFds(Site& site, Dice& dice) {
  const Process& daemon = site.daemon().process();
  const size_t at_rest = daemon.CountFds();
  std::optional<FdLimit> limit;
  std::vector<UniqueFd> pipes;
  {
    const Client client(site.socket(), {.never_reconnect = true});
    const Counter counter(client, 5);
    const RawClient senders[] = {RawClient(site.socket()), RawClient(site.socket())};
    ExpectDroppedForManyFds(senders[0], pipes);

    // The soak's daemon holds more at rest, and must have room for one client.
    limit.emplace(daemon.pid(), std::max<rlim_t>(kLimit, at_rest + 16));
    const std::vector<UniqueFd> callers = Crowd(site.socket(), dice, pipes);
    // Nobody is left waiting but those who have an fd of the daemon's.
    EXPECT_TRUE(Within(1s, "500 callers told", [&] {
      return std::ranges::count_if(
                 callers, [](const UniqueFd& fd) { return !IsReadable(fd.get(), 0ms); }) < 64;
    }));
    ExpectNoSpin(daemon.pid());
    ExpectServedOrTold(client, counter);
    ExpectDroppedForManyFds(senders[1], pipes);
  }
  EXPECT_TRUE(Within(1s, "a new client served", [&] { return TakesANewClient(site.socket()); }));
  for (const UniqueFd& end : pipes) EXPECT_TRUE(IsReadable(end.get(), RawClient::kPatience));
}

const SoakFault kOutOfFds("out of fds", RunOutOfFds, nullptr, SoakFault::kAlone);

TEST(OutOfFds, TheDaemonShedsCallersAndRecovers) {
  const Injector injector;  // For its pipe().
  Site site({.environment = injector.environment()});
  ASSERT_LE(site.daemon().process().CountFds() + 16, kLimit);
  Dice dice = SeededDice();
  for (int round = 0; round < Count(5, 100) && !HasFailure(); ++round) {
    RunOutOfFds(site, dice);
    ASSERT_TRUE(site.Recovers()) << "round " << round;
  }
}

// With a limit below what it holds, closing its spare fd makes no room, and accept() goes on
// failing.
TEST(OutOfFds, TheDaemonWaitsWhenItCannotEvenShed) {
  const Injector injector;
  Site site({.environment = injector.environment()});
  const pid_t pid = site.daemon().process().pid();
  {
    const FdLimit limit(pid, 3);
    const UniqueFd caller = ConnectUnix(site.socket(), RawClient::kPatience).value();
    ExpectNoSpin(pid);
  }
  EXPECT_TRUE(Within(1s, "a new client served", [&] { return TakesANewClient(site.socket()); }));
}

}  // namespace
}  // namespace nnmux::testing
