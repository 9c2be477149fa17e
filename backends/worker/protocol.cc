#include "backends/worker/protocol.h"

#include <fcntl.h>
#include <linux/futex.h>
#include <sys/syscall.h>

#include <climits>

#include "shm/channel.h"

namespace nnmux::worker {

// A core's lanes are for realtime runs and for all others: a background thread that the kernel
// starved would keep the core from urgent work.
constexpr size_t kLanesOfACore = 2;

size_t LaneSpec::Count(Sharing sharing, int cores) {
  return sharing == Sharing::kWholeRuns ? kLanesOfACore * cores : kPriorities.size();
}

size_t LaneSpec::IndexOf(Sharing sharing, Priority priority, int core) {
  if (sharing != Sharing::kWholeRuns) return static_cast<size_t>(priority);
  return kLanesOfACore * core + (priority == Priority::kRealtime ? 0 : 1);
}

LaneSpec LaneSpec::At(Sharing sharing, size_t index) {
  if (sharing != Sharing::kWholeRuns) return {kPriorities.at(index), 0, index};
  const size_t core = index / kLanesOfACore;
  return {kPriorities.at(index % kLanesOfACore), static_cast<int>(core), core};
}

Message Message::Reply(const Message& call, const absl::Status& status) {
  Message reply{.kind = Kind::kReply, .code = status.raw_code(), .call = call.call};
  reply.SetText({status.message().data(), status.message().size()});
  return reply;
}

void Message::SetText(std::string_view words) { text[words.copy(text, sizeof text - 1)] = '\0'; }

std::string_view Message::Text() const { return {text, strnlen(text, sizeof text)}; }

absl::StatusOr<bool> TrySend(int socket, const Packet& packet) {
  const int fd = packet.fd.get();
  errno = 0;
  const absl::Status status =
      channel::Send(socket, packet.message, std::span(&fd, packet.fd.valid() ? 1 : 0));
  if (status.ok() || errno == EAGAIN) return status.ok();
  return status;
}

absl::StatusOr<std::optional<Packet>> TryReceive(int socket) {
  Packet packet;
  absl::StatusOr<std::vector<UniqueFd>> fds = channel::Receive(socket, packet.message, 1);
  if (absl::IsDeadlineExceeded(fds.status())) return std::nullopt;
  if (absl::IsResourceExhausted(fds.status())) {
    // The receiver's shortage, and no fault of the sender's. If nothing was read, it is still
    // there.
    if (packet.message.kind == Kind{}) return std::nullopt;
    packet.message.code = fds.status().raw_code();
    packet.message.SetText(Cat(fds.status().message()));
    return packet;
  }
  if (!fds.ok()) return fds.status();
  if (!fds->empty()) packet.fd = std::move(fds->front());
  return packet;
}

absl::StatusOr<UniqueFd> MakePayload(std::string_view bytes) {
  NNMUX_ASSIGN_OR_RETURN(const SealedFile file,
                         SealedFile::CopyBytes(std::as_bytes(std::span(bytes))));
  UniqueFd fd(fcntl(file.fd(), F_DUPFD_CLOEXEC, 0));
  if (!fd.valid()) return ErrnoStatus("making a payload");
  return fd;
}

absl::StatusOr<Mapping> MapPayload(UniqueFd fd, size_t limit) {
  const absl::StatusOr<SealedFile> file = SealedFile::Adopt(std::move(fd));
  if (!file.ok()) return Invalid("a payload is missing, or is not a sealed memfd");
  if (file->size() > limit) {
    return Invalid("a payload has ", file->size(), " bytes; expected at most ", limit);
  }
  return file->Map();
}

void SleepWhile(const void* word, uint32_t value) {
  syscall(SYS_futex, word, FUTEX_WAIT, value, nullptr);
}

void WakeSleepers(const void* word) { syscall(SYS_futex, word, FUTEX_WAKE, INT_MAX); }

}  // namespace nnmux::worker
