// A client's greeting and then its requests on the fd channel, with fds of every sort.
#include <fcntl.h>
#include <sys/eventfd.h>
#include <sys/socket.h>

#include "shm/unix_socket.h"
#include "tests/fuzz/local_door.h"
#include "tests/fuzz/promises.h"
#include "tests/fuzz/script.h"
#include "tests/fuzz/target.h"

namespace nnmux::fuzz {
namespace {

using channel::Kind;

enum Sort : uint8_t {
  kNoFd,
  kSized,  // These three make buffers.
  kReadOnly,
  kFrozen,
  kOwnRing,
  kWriteOnly,
  kPathOnly,
  kUnsealed,
  kPipe,
  kSocket,
  kOwnChannel,
  kEventFd,
  kFolder,
  kSorts,
};

// What a step can name, and after these the handles that replies have given.
enum Name : uint8_t { kBinding, kRealtimeBinding, kModel, kBuffer, kForeign, kNothing };

struct Step {
  Kind kind = Kind::kAddBuffer;
  uint32_t sequence = 0;
  uint8_t name = kBinding;
  std::array<uint8_t, 3> fds = {};
  int16_t extra_bytes = 0;
  uint16_t hurries = 0;  // If 1, the next request does not wait for this one's reply.
  uint64_t size = 0;     // To allocate, or of a memfd.
};

UniqueFd Reopen(const UniqueFd& fd, int flags) {
  return UniqueFd(open(Cat("/proc/self/fd/", fd.get()).c_str(), flags | O_CLOEXEC));
}

UniqueFd MemfdOf(uint64_t size, int seals) {
  UniqueFd fd = CreateMemfd("fuzz").value();
  Require(ftruncate(fd.get(), static_cast<off_t>(size & INT64_MAX)) == 0 &&
              fcntl(fd.get(), F_ADD_SEALS, seals) == 0,
          "there is a memfd");
  return fd;
}

UniqueFd FdOf(Sort sort, uint64_t size, const Visitor& visitor) {
  switch (sort) {
    case kSized:
      return MemfdOf(size, F_SEAL_SHRINK);
    case kReadOnly:
      return Reopen(MemfdOf(size, F_SEAL_SHRINK), O_RDONLY);
    case kFrozen:
      return MemfdOf(size, F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_WRITE);
    case kOwnRing:
      return CopyOf(visitor.ring_memory().fd());
    case kWriteOnly:
      return Reopen(MemfdOf(size, F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_WRITE), O_WRONLY);
    case kPathOnly:
      return Reopen(MemfdOf(size, F_SEAL_SHRINK), O_PATH);
    case kUnsealed:
      return MemfdOf(size, F_SEAL_GROW);
    case kPipe: {
      int ends[2];
      Require(pipe2(ends, O_CLOEXEC) == 0, "there is a pipe");
      close(ends[1]);
      return UniqueFd(ends[0]);
    }
    case kSocket:
      return SocketPair::Create().value().theirs;
    case kOwnChannel:
      return CopyOf(visitor.channel_fd());
    case kEventFd:
      return UniqueFd(eventfd(0, EFD_CLOEXEC));
    default:
      return UniqueFd(open("/proc/self", O_RDONLY | O_DIRECTORY | O_CLOEXEC));
  }
}

class Player {
 public:
  Player(LocalDoor& door, Visitor& visitor) : door_(door), visitor_(visitor) {
    const auto model = std::make_shared<HeldModel>(
        HeldModel{visitor.session().NewCharge(), door.relu(), "", true});
    handles_ = {visitor.Bind({door.relu()}),
                visitor.Bind({door.relu(), nullptr, Priority::kRealtime}),
                visitor.session().Add(model).value(),
                visitor.buffer_handle(),
                door.foreign_binding(),
                0};
  }

  // Returns whether the request was granted.
  bool Play(Step step) {
    step.name %= handles_.size();
    const channel::Request request{
        step.kind, step.sequence,
        step.kind == Kind::kAllocateBuffer ? step.size : handles_[step.name]};
    std::string message = Script(request);
    message.resize(std::max<int>(sizeof request + step.extra_bytes, 1));
    std::vector<UniqueFd> owned;
    std::vector<int> fds;
    Sort sort = kNoFd;
    for (const uint8_t number : step.fds) {
      if (number % kSorts == kNoFd) continue;
      sort = static_cast<Sort>(number % kSorts);
      fds.push_back(owned.emplace_back(FdOf(sort, step.size, visitor_)).get());
    }
    channel::SendBytes(visitor_.channel_fd(), std::as_bytes(std::span(message)), fds).IgnoreError();
    // From then on, replies cannot be matched with requests.
    has_hurried_ |= step.hurries == 1;
    if (has_hurried_) return door_.Turn(), false;

    channel::Reply reply;
    const std::optional<UniqueFd> result = visitor_.AwaitReply(reply);
    const bool is_malformed = step.extra_bytes != 0 || fds.size() > 1;
    Require(is_malformed == !result, "a malformed request ends the session, and no other does");
    if (!result) {
      Require(!visitor_.ring().Farewell().empty(), "a session is told why it ends");
      return false;
    }
    const std::string_view padding =
        std::string_view(reply.text, sizeof reply.text).substr(reply.Text().size());
    Require(reply.reserved == 0 && padding.find_first_not_of('\0') == std::string_view::npos,
            "a reply's padding is zero");
    if (!RequireClear(reply.ToStatus())) {
      Require(!result->valid() && reply.handle == 0, "a refusal gives nothing");
      return false;
    }
    Require(MayBeGranted(step, sort, *result), "only a sound request is granted");
    if (reply.handle != 0) handles_.push_back(reply.handle);
    return true;
  }

 private:
  static bool MayBeGranted(const Step& step, Sort sort, const UniqueFd& result) {
    const bool fits = (step.size & INT64_MAX) <= LocalDoor::kMostBufferBytes;
    switch (step.kind) {
      case Kind::kAddBuffer:
        return sort >= kSized && sort <= kFrozen && fits && step.size != 0 && !result.valid();
      case Kind::kAddFile:
        return sort == kFrozen && fits && !result.valid();
      case Kind::kAllocateBuffer:
        return fits && ImportBuffer(CopyOf(result.get())).value()->bytes().size() >= step.size;
      case Kind::kOpenNotifier:
      case Kind::kOpenGate:
        return step.name <= kRealtimeBinding && result.valid();
      case Kind::kOpenRealtimeDoorbell:
        return step.name == kRealtimeBinding && result.valid();
      case Kind::kCancel:
        return step.name <= kRealtimeBinding && !result.valid();
      case Kind::kOpenModelFile:
        return step.name == kModel && step.sequence == 0 &&
               SealedFile::Adopt(CopyOf(result.get())).ok();
    }
    return false;
  }

  LocalDoor& door_;
  Visitor& visitor_;
  std::vector<Handle> handles_;
  bool has_hurried_ = false;
};

bool Visit(LocalDoor& door, std::string_view input) {
  const std::optional<channel::Hello> hello = Take<channel::Hello>(input);
  if (!hello) return false;
  Visitor visitor(door, door.peer(), *hello);
  if (!visitor.is_connected()) return false;
  Player player(door, visitor);
  bool all_granted = true;
  for (std::optional<Step> step; visitor.is_connected() && (step = Take<Step>(input));) {
    all_granted &= player.Play(*step);
  }
  return all_granted;
}

}  // namespace

std::vector<std::string> Seeds() {
  const channel::Hello hello;
  constexpr auto kMemfd = static_cast<uint32_t>(channel::Allocator::kMemfd);
  return {
      Script(hello, Step{.fds = {kSized}, .size = 4096}, Step{.fds = {kReadOnly}, .size = 1}),
      Script(hello, Step{.kind = Kind::kAddFile, .fds = {kFrozen}, .size = 100},
             Step{Kind::kOpenModelFile, 0, kModel}),
      Script(hello, Step{.kind = Kind::kAllocateBuffer, .sequence = kMemfd, .size = 5000},
             Step{.kind = Kind::kAllocateBuffer, .size = 1}),
      Script(hello, Step{Kind::kOpenNotifier}, Step{Kind::kOpenGate}, Step{Kind::kCancel, 3}),
      Script(hello, Step{Kind::kOpenRealtimeDoorbell, 0, kRealtimeBinding},
             Step{Kind::kOpenGate, 0, kRealtimeBinding}),
  };
}

bool Try(std::string_view input) {
  static LocalDoor door;
  const bool all_granted = Visit(door, input);
  door.RequireRecovery();
  return all_granted;
}

}  // namespace nnmux::fuzz
