// Each kind of wrong fd, wherever a client can send one.
#include <sys/file.h>
#include <sys/socket.h>

#include "tests/stress/soak.h"

namespace nnmux::testing {
namespace {

using namespace std::chrono_literals;
using channel::Kind;
using client::Handle;

enum Flaw { kUnsealed, kEmpty, kShort, kReadOnly, kPipe, kSocket, kPlainFile, kFlaws };
constexpr const char* kFlawNames[kFlaws] = {"unsealed", "empty",  "short",     "read-only",
                                            "pipe",     "socket", "plain file"};

constexpr int kSizeSeals = F_SEAL_SHRINK | F_SEAL_GROW;

// An fd that would suit an entry point, but for its flaw.
class WrongFd {
 public:
  WrongFd(Flaw flaw, std::string contents, int seals) : is_file_(flaw != kPipe && flaw != kSocket) {
    if (!is_file_) {
      int ends[2] = {-1, -1};
      EXPECT_EQ(flaw == kPipe ? pipe2(ends, O_CLOEXEC)
                              : socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends),
                0);
      witness_.Reset(ends[0]);
      fd_.Reset(ends[1]);
      return;
    }
    if (flaw == kEmpty || flaw == kShort) contents.resize(flaw == kEmpty ? 0 : 5);
    witness_ = flaw == kPlainFile
                   ? UniqueFd(open(folder_.Write("plain", "").c_str(), O_RDWR | O_CLOEXEC))
                   : CreateMemfd("wrong").value();
    EXPECT_EQ(write(witness_.get(), contents.data(), contents.size()), std::ssize(contents));
    if (flaw != kPlainFile && flaw != kUnsealed) {
      // That one fd cannot write does not keep a file from changing.
      EXPECT_EQ(fcntl(witness_.get(), F_ADD_SEALS, flaw == kReadOnly ? kSizeSeals : seals), 0);
    }
    fd_.Reset(open(Cat("/proc/self/fd/", witness_.get()).c_str(),
                   (flaw == kReadOnly ? O_RDONLY : O_RDWR) | O_CLOEXEC));
    EXPECT_EQ(flock(fd_.get(), LOCK_EX), 0);
  }

  int fd() const { return fd_.get(); }

  // Closes it, and waits until no other fd, mapping or unread message refers to it either.
  bool IsLetGo() {
    fd_.Reset();
    return Within(1s, "a wrong fd closed", [&] {
      pollfd hang_up = {.fd = witness_.get()};
      return is_file_ ? flock(witness_.get(), LOCK_EX | LOCK_NB) == 0 : poll(&hang_up, 1, 0) == 1;
    });
  }

 private:
  const bool is_file_;
  TempFolder folder_;
  UniqueFd fd_;
  UniqueFd witness_;
};

struct EntryPoint {
  std::string name;
  // Offers the fd, and expects it to be refused.
  std::function<void(int fd)> offer;
  std::string contents = std::string(16, '\0');
  int seals = kSizeSeals;
};

void ExpectInvalid(const absl::Status& status) {
  EXPECT_TRUE(absl::IsInvalidArgument(status)) << status;
}

// Its connections stay open, as hanging up would free whatever the daemon had kept.
class Offerer {
 public:
  explicit Offerer(const Site& site) : socket_(site.socket()), raw_(socket_), library_(socket_) {}

  std::vector<EntryPoint> EntryPoints() {
    constexpr int kFrozen = kSizeSeals | F_SEAL_WRITE;
    std::vector<EntryPoint> all = {
        {"the greeting", [this](int fd) { Greet(fd); }},
        {"gRPC's connection", [this](int fd) { BeginGrpc(fd); }},
        {"a buffer", [this](int fd) { ExpectInvalid(BindTo(fd)); }},
        {"a model", [this](int fd) { ExpectInvalid(Load(fd)); }, ReluModel(), kFrozen},
        {"weights", [this](int fd) { ExpectInvalid(LoadWeights(fd)); }, "12345678", kFrozen},
        {"a fence", [this](int fd) { ExpectInvalid(RunAfter(fd)); }},
        {"a notifier",
         [this](int fd) {
           EXPECT_FALSE(channel::Send(notifier_.get(), 'x', {&fd, 1}).ok());
         }},
        {"the library's buffer", [this](int fd) { ImportThroughLibrary(fd); }},
        {"the library's fence", [this](int fd) {
           EXPECT_TRUE(Fails(NNMUX_INVALID_ARGUMENT, "sync_file",
                             [&] { counter_.binding.RunWith({.fence = fd}); }));
         }}};
    for (const Kind kind : {Kind::kOpenNotifier, Kind::kOpenRealtimeDoorbell, Kind::kCancel,
                            Kind::kAllocateBuffer, Kind::kOpenGate, Kind::kOpenModelFile}) {
      all.push_back({Cat("a request of kind ", static_cast<int>(kind)), [this, kind](int fd) {
                       const absl::Status status = raw_.Ask(kind, {fd}, binding_).status();
                       ExpectInvalid(status);
                       EXPECT_THAT(std::string(status.message()), HasSubstr(" fd"));
                     }});
    }
    return all;
  }

  void ExpectStillServed() const {
    EXPECT_EQ(raw_.Run(binding_), absl::OkStatus());
    EXPECT_EQ(raw_.total(), 3);
  }

 private:
  int Connect() { return streams_.emplace_back(ConnectUnix(socket_, 20s).value()).get(); }

  // Newer kernels refuse these two on the daemon's behalf.
  void Greet(int fd) {
    const int stream = Connect();
    if (!channel::Send(stream, channel::Hello(), {&fd, 1}).ok()) return;
    channel::Reply reply;
    ASSERT_TRUE(channel::Receive(stream, reply, channel::kWelcomeFds).ok());
    ExpectInvalid(reply.ToStatus());
  }
  void BeginGrpc(int fd) {
    channel::SendBytes(Connect(), std::as_bytes(std::span("PRI * HTTP/2.0", 14)), {&fd, 1})
        .IgnoreError();
  }

  absl::Status BindTo(int fd) const {
    NNMUX_ASSIGN_OR_RETURN(const Handle buffer, raw_.Ask(Kind::kAddBuffer, {fd}));
    const absl::Status status = raw_.Bind(raw_.model, buffer).status();
    EXPECT_EQ(raw_.control->Release(buffer), absl::OkStatus());
    return status;
  }

  absl::Status Load(int fd) const {
    NNMUX_ASSIGN_OR_RETURN(const Handle file, raw_.Ask(Kind::kAddFile, {fd}));
    return raw_.control->Load({.file = file}).status();
  }

  absl::Status LoadWeights(int fd) const {
    const auto send = [&](const std::string& /*location*/) {
      return raw_.Ask(Kind::kAddFile, {fd});
    };
    return raw_.control->Load({.file = raw_.AddFile(ExternalWeightsModel("w")), .send_file = send})
        .status();
  }

  absl::Status RunAfter(int fd) {
    EXPECT_TRUE(channel::Send(gate_.get(), channel::FenceMessage{++sequence_}, {&fd, 1}).ok());
    raw_.ring->Push({binding_, 0, ring::kFenced, sequence_});
    return raw_.Await(0);
  }

  void ImportThroughLibrary(int fd) const {
    EXPECT_TRUE(Fails(NNMUX_INVALID_ARGUMENT, "", [&] {
      const api::Buffer buffer = library_.ImportBuffer(fd);
      testing::Load(library_, CountingModel()).Bind({Region(buffer, 0, 8)}, {Region(buffer, 8, 4)});
    }));
  }

  const std::string socket_;
  RawClient raw_;
  const Handle binding_ = raw_.BindCounter(3);
  const UniqueFd notifier_ = raw_.Open(Kind::kOpenNotifier, binding_);
  const UniqueFd gate_ = raw_.Open(Kind::kOpenGate, binding_);
  uint32_t sequence_ = 0;
  std::vector<UniqueFd> streams_;
  const Client library_;
  const Counter counter_{library_, 3};
};

void OfferEverywhere(const Site& site, Flaw flaw) {
  Offerer offerer(site);
  for (const EntryPoint& entry : offerer.EntryPoints()) {
    SCOPED_TRACE(Cat(kFlawNames[flaw], ", as ", entry.name));
    WrongFd wrong(flaw, entry.contents, entry.seals);
    entry.offer(wrong.fd());
    EXPECT_TRUE(wrong.IsLetGo());
    offerer.ExpectStillServed();
  }
}

const SoakFault kFault("wrong fds", [](Site& site, Dice& dice) {
  OfferEverywhere(site, static_cast<Flaw>(dice.Between(0, kFlaws - 1)));
});

TEST(WrongFds, AreRefusedAndClosedAtEveryEntryPoint) {
  Site site;
  for (int flaw = 0; flaw < kFlaws && !HasFailure(); ++flaw) {
    OfferEverywhere(site, static_cast<Flaw>(flaw));
    ASSERT_TRUE(site.Recovers());
  }
}

}  // namespace
}  // namespace nnmux::testing
