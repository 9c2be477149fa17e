// The fd channel and the ring, from a client that does not keep the library's manners.
#include <fcntl.h>
#include <netinet/in.h>
#include <sys/socket.h>

#include <future>
#include <random>

#include "tests/client/raw_client.h"
#include "tests/daemon/fixture.h"

namespace nnmux::testing {
namespace {

using namespace std::chrono_literals;
using channel::Kind;
using client::Handle;

// A connection over loopback whose peer does not read, so that whoever drops the last reference to
// `socket` sleeps until this is destroyed.
struct LingeringSocket {
  LingeringSocket() {
    sockaddr_in address = {.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
    auto* const name = reinterpret_cast<sockaddr*>(&address);
    socklen_t size = sizeof address;
    const linger hour = {.l_onoff = 1, .l_linger = 3600};
    EXPECT_TRUE(bind(listener.get(), name, size) == 0 && listen(listener.get(), 1) == 0 &&
                getsockname(listener.get(), name, &size) == 0 &&
                connect(socket.get(), name, size) == 0 &&
                setsockopt(socket.get(), SOL_SOCKET, SO_LINGER, &hour, sizeof hour) == 0);
    const std::string bytes(1 << 16, 'x');
    while (send(socket.get(), bytes.data(), bytes.size(), MSG_DONTWAIT) > 0) {
    }
  }

  // The daemon is stopped meanwhile, so that the last reference is its own.
  template <typename Message>
  void SendTo(TestDaemon& daemon, int through, const Message& message, int after = -1) {
    daemon.process().Signal(SIGSTOP);
    siginfo_t stopped = {};
    waitid(P_PID, daemon.process().pid(), &stopped, WSTOPPED);
    std::vector<int> fds = {socket.get()};
    if (after >= 0) fds.insert(fds.begin(), after);
    if (channel::Send(through, message, fds).ok()) socket.Reset();
    daemon.process().Signal(SIGCONT);
  }

  UniqueFd socket{::socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0)};
  UniqueFd listener{::socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0)};
};

using LocalProtocol = DaemonTest;

TEST_F(LocalProtocol, RefusesAnotherVersion) {
  const UniqueFd stream = ConnectUnix(daemon_.socket(), 20s).value();
  channel::Reply reply;
  ASSERT_TRUE(channel::Send(stream.get(), channel::Hello{.version = 99}).ok());
  ASSERT_TRUE(channel::Receive(stream.get(), reply, 0).ok());
  EXPECT_THAT(std::string(reply.Text()), HasSubstr("version 99"));
}

TEST_F(LocalProtocol, RefusesWaitsThatCouldNeverEnd) {
  RawClient raw(daemon_.socket());
  const Handle binding = raw.BindCounter(3);
  const auto run = [&](uint16_t flags, uint32_t sequence, uint16_t after_slot, uint16_t after) {
    raw.ring->Push({binding, 0, flags, sequence, 0, after_slot, after});
    return raw.Await(0).ToString();
  };
  EXPECT_THAT(run(ring::kChained, 1, 1, 0), HasSubstr("gate is not open"));
  ASSERT_TRUE(raw.Ask(Kind::kOpenGate, {}, binding).ok());
  EXPECT_FALSE(raw.Ask(Kind::kOpenGate, {}, binding).ok());
  EXPECT_THAT(run(ring::kChained, 1, 1, 0), HasSubstr("never submitted"));
  EXPECT_THAT(run(ring::kChained, 2, 0, 2), HasSubstr("never submitted")) << "it follows itself";
  EXPECT_THAT(run(ring::kFenced, 3, 0, 0), HasSubstr("no fence was sent"));
  EXPECT_EQ(run(0, 4, 0, 0), "OK");
  EXPECT_EQ(run(ring::kChained, 5, 0, 4), "OK");
  EXPECT_THAT(run(ring::kChained, 6, 0, 4), HasSubstr("not its binding's latest"));
  raw.ring->Push({.binding = binding, .flags = ring::kChained, .after_slot = ring::kSlots});
  EXPECT_TRUE(raw.IsDropped());
}

TEST_F(LocalProtocol, RefusesWrongFdsAtEveryEntry) {
  const RawClient raw(daemon_.socket());
  const UniqueFd unsealed = CreateMemfd("unsealed").value();
  const UniqueFd plain(open(folder_.Write("plain", "data").c_str(), O_RDWR | O_CLOEXEC));
  const SocketPair sockets = SocketPair::Create().value();
  for (const Kind kind : {Kind::kAddBuffer, Kind::kAddFile}) {
    for (const int fd : {unsealed.get(), plain.get(), sockets.ours.get()}) {
      EXPECT_TRUE(absl::IsInvalidArgument(raw.Ask(kind, {fd}).status()));
    }
    EXPECT_TRUE(absl::IsInvalidArgument(raw.Ask(kind, {}).status()));
  }
  EXPECT_FALSE(raw.Ask(Kind::kAddFile, {CreateBuffer(8).value()->fd()}).ok());
  EXPECT_FALSE(raw.Ask(Kind::kAddBuffer, {SealedFile::CopyBytes({}).value().fd()}).ok());
  EXPECT_TRUE(absl::IsInvalidArgument(raw.Ask(static_cast<Kind>(77), {plain.get()}).status()));
  EXPECT_TRUE(raw.Ask(Kind::kAddBuffer, {CreateBuffer(8).value()->fd()}).ok());
}

TEST_F(LocalProtocol, DropsAClientForMalformedMessagesOrUnreadReplies) {
  const RawClient brief(daemon_.socket());
  ASSERT_TRUE(channel::Send(brief.channel.get(), 'x').ok());
  EXPECT_TRUE(brief.IsDropped());
  EXPECT_THAT(brief.ring->Farewell(), HasSubstr("wrong size"));

  const RawClient generous(daemon_.socket());
  EXPECT_FALSE(generous.Ask(Kind::kAddBuffer, {STDERR_FILENO, STDERR_FILENO}).ok());
  EXPECT_THAT(generous.ring->Farewell(), HasSubstr("too many fds"));

  const RawClient deaf(daemon_.socket());
  EXPECT_TRUE(Eventually([&] {
    while (channel::Send(deaf.channel.get(), channel::Request{}).ok()) {
    }
    return !deaf.ring->Farewell().empty();
  }));
}

TEST_F(LocalProtocol, AnFdThatIsSlowToCloseHoldsUpNoOtherClient) {
  const auto memfd = CreateBuffer(8).value();
  const auto check = [&](const auto& message, int after = -1) {
    const RawClient raw(daemon_.socket());
    LingeringSocket slow;
    slow.SendTo(daemon_, raw.channel.get(), message, after);
    for (int count = 0; count < 2; ++count) EXPECT_NO_THROW(Client{daemon_.socket()});
  };
  check(channel::Request{Kind::kAddBuffer});
  check(channel::Request{Kind::kCancel});
  check(channel::Request{Kind::kAddBuffer}, memfd->fd());
  check('x');

  const UniqueFd stream = ConnectUnix(daemon_.socket(), 20s).value();
  LingeringSocket slow;
  slow.SendTo(daemon_, stream.get(), channel::Hello());
  for (int count = 0; count < 2; ++count) EXPECT_NO_THROW(Client{daemon_.socket()});
}

TEST_F(LocalProtocol, AnFdThatIsSlowToCloseHoldsUpNoRelease) {
  RawClient raw(daemon_.socket());
  for (const Kind kind : {Kind::kOpenNotifier, Kind::kOpenGate}) {
    const Handle binding = raw.BindCounter(1);
    channel::Reply reply;
    ASSERT_TRUE(channel::Send(raw.channel.get(), channel::Request{kind, 0, binding}).ok());
    const std::vector<UniqueFd> sockets = channel::Receive(raw.channel.get(), reply, 1).value();
    std::future<absl::Status> released;
    LingeringSocket slow;
    slow.SendTo(daemon_, sockets.at(0).get(), channel::FenceMessage());
    released = std::async(std::launch::async, [&] { return raw.control->Release(binding); });
    ASSERT_EQ(released.wait_for(10s), std::future_status::ready);
    EXPECT_EQ(released.get(), absl::OkStatus());
  }
}

TEST_F(LocalProtocol, HandlesWorkOnlyForTheirOwnerKindAndLifetime) {
  RawClient owner(daemon_.socket());
  RawClient other(daemon_.socket());
  const Handle binding = owner.BindCounter(1);
  other.BindCounter(1);
  EXPECT_TRUE(absl::IsNotFound(other.Run(binding)));
  EXPECT_TRUE(absl::IsNotFound(other.control->Release(binding)));
  EXPECT_TRUE(absl::IsNotFound(other.Ask(Kind::kOpenNotifier, {}, binding).status()));
  EXPECT_TRUE(absl::IsNotFound(other.Bind(owner.model, other.buffer).status()));
  EXPECT_TRUE(absl::IsNotFound(other.Bind(other.model, owner.buffer).status()));
  EXPECT_TRUE(absl::IsNotFound(owner.Run(owner.buffer)));
  EXPECT_TRUE(owner.Run(binding).ok());
  ASSERT_TRUE(owner.control->Release(binding).ok());
  EXPECT_TRUE(absl::IsNotFound(owner.Run(binding)));
}

TEST_F(LocalProtocol, ARunKeepsWhatItUsesAndIsCancelledWithItsBinding) {
  RawClient raw(daemon_.socket());
  const Handle binding = raw.BindCounter(Counter::kEndless);
  raw.ring->Push({binding, 0});
  EXPECT_TRUE(absl::IsFailedPrecondition(raw.Run(binding, 1)));
  ASSERT_TRUE(raw.control->Release(raw.buffer).ok());
  ASSERT_TRUE(raw.control->Release(raw.model).ok());
  EXPECT_EQ(Status("/buffers"), 1);
  EXPECT_FALSE(raw.ring->IsDone(0));
  ASSERT_TRUE(raw.control->Release(binding).ok());
  EXPECT_TRUE(absl::IsCancelled(raw.Await(0)));
  EXPECT_TRUE(Eventually([&] { return Status("/buffers") == 0; }));
}

TEST_F(LocalProtocol, ACancellationHitsOnlyTheRunThatItNames) {
  RawClient raw(daemon_.socket());
  const Handle binding = raw.BindCounter(Counter::kEndless);
  const auto cancel = [&](uint32_t sequence) {
    channel::Reply reply;
    ASSERT_TRUE(
        channel::Send(raw.channel.get(), channel::Request{Kind::kCancel, sequence, binding}).ok());
    ASSERT_TRUE(channel::Receive(raw.channel.get(), reply, 0).ok());
  };
  cancel(1);  // It overtakes its run.
  raw.ring->Push({.binding = binding, .sequence = 1});
  EXPECT_TRUE(absl::IsCancelled(raw.Await(0)));
  raw.ring->Push({.binding = binding, .sequence = 2, .deadline_ns = 100'000'000});
  cancel(1);
  EXPECT_TRUE(absl::IsDeadlineExceeded(raw.Await(0)));
  EXPECT_TRUE(absl::IsInvalidArgument(raw.Ask(Kind::kOpenRealtimeDoorbell, {}, binding).status()));
}

TEST_F(LocalProtocol, ADamagedRingEndsOnlyItsOwnSession) {
  for (uint32_t seed = 0; seed < 10; ++seed) {
    RawClient raw(daemon_.socket());
    raw.ring->Push({raw.BindCounter(Counter::kEndless), 0});
    std::mt19937 random(seed);
    for (std::byte& byte : raw.memory->bytes().subspan(offsetof(ring::Layout, entries), 30'000)) {
      byte = static_cast<std::byte>(random());
    }
    ASSERT_TRUE(raw.IsDropped()) << "seed " << seed;
    EXPECT_THAT(raw.ring->Farewell(), HasSubstr("the ring is damaged"));
  }
}

TEST_F(LocalProtocol, AFloodOfRefusedEntriesEndsTheSession) {
  const RawClient raw(daemon_.socket());
  for (uint32_t count = 0; count < ring::kSlots; ++count) ASSERT_TRUE(absl::IsNotFound(raw.Run(0)));
  raw.ring->Push({});
  EXPECT_TRUE(raw.IsDropped());
}

TEST(ModelFiles, GoBackOnlyToAnUploaderWhoseUserMadeThem) {
  const TempFolder folder;
  folder.Write("named.onnx", ReluModel());
  const TestDaemon daemon({"--models", folder.path()});
  RawClient raw(daemon.socket());
  const auto open = [&](Handle model) { return raw.Ask(Kind::kOpenModelFile, {}, model).status(); };
  const Handle binding = raw.BindCounter(1);
  EXPECT_TRUE(open(raw.model).ok());
  EXPECT_TRUE(absl::IsNotFound(open(binding)));
  for (const char* device : {"cpu", "cpu-worker"}) {
    const Handle named = raw.control->Load({.device = device, .name = "named"}).value().model;
    EXPECT_TRUE(absl::IsPermissionDenied(open(named))) << device;
  }

  channel::Reply reply;
  const channel::Request past_the_last = {Kind::kOpenModelFile, 1, raw.model};
  ASSERT_TRUE(channel::Send(raw.channel.get(), past_the_last).ok());
  EXPECT_TRUE(channel::Receive(raw.channel.get(), reply, 1).value().empty());
  EXPECT_TRUE(absl::IsInvalidArgument(reply.ToStatus()));

  if (geteuid() != 0) GTEST_SKIP() << "only root can give a file to another user";
  const std::string bytes = SubtractModel();
  const SealedFile file = SealedFile::CopyBytes(std::as_bytes(std::span(bytes))).value();
  ASSERT_EQ(fchown(file.fd(), 60001, 60001), 0);
  const Handle sent = raw.Ask(Kind::kAddFile, {file.fd()}).value();
  EXPECT_TRUE(absl::IsPermissionDenied(open(raw.control->Load({.file = sent}).value().model)));
}

}  // namespace
}  // namespace nnmux::testing
