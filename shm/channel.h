// The fd channel, which carries what gRPC cannot. This header is its wire specification.
//
// The daemon has one socket. A connection that begins with HTTP/2's preface is plain gRPC. One that
// begins with Hello opens a session first:
//
//   client                             daemon
//     |-- Hello ------------------------>|   on the stream socket
//     |<- Reply: token + three fds ------|   the channel, the ring (ring.h) and its doorbell
//     |== gRPC, from here on ============|
//
//     |-- Request, with at most one fd ->|   on the channel, a SOCK_SEQPACKET socket
//     |<- Reply, with at most one fd ----|   one for each request, in order
//
// The session ends when the channel hangs up or the process that connected exits. The daemon also
// ends it for a malformed request, if replies pile up unread, or if a request comes while one that
// allocates or carries a dma-buf is unanswered. Integers have the machine's order.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <string_view>
#include <vector>

#include "base/status.h"
#include "base/unique_fd.h"

namespace nnmux::channel {

// Covers the ring's layout too.
// It stays the same when kinds and flags are added, which an older library never sends.
inline constexpr uint32_t kVersion = 2;

struct Hello {
  char magic[12] = "nnmux-local";
  uint32_t version = kVersion;
};

enum class Allocator : uint32_t {
  kBest = 0,  // The first of the others that the machine has.
  kDmaHeap = 1,
  kUdmabuf = 2,
  kDrm = 3,
  kMemfd = 4,
};

// The positions of the fds that answer Hello.
enum WelcomeFd { kChannelFd, kRingFd, kDoorbellFd, kWelcomeFds };

enum class Kind : uint32_t {
  // Carries a dma-buf, or a memfd sealed against shrinking. The reply has the buffer's handle.
  kAddBuffer = 1,
  // Carries a memfd sealed against all change. The reply has a handle for LoadModel.
  kAddFile = 2,
  // Names a binding. The reply carries a socket that gets one byte after each of the binding's runs
  // that has ring::kNotify.
  kOpenNotifier = 3,
  // Names a realtime binding. The reply carries the doorbell of the ring's realtime queue.
  kOpenRealtimeDoorbell = 4,
  // Names a binding, and the sequence number of its run to cancel. That run may still be in the
  // ring, or have finished.
  kCancel = 5,
  // Has a size in bytes in place of a handle, and an Allocator in place of a sequence number. The
  // reply has the handle of a zero-filled buffer of at least that size, and carries its fd.
  kAllocateBuffer = 6,
  // Names a binding, whose ring entries may then have ring::kFenced and ring::kChained. The reply
  // carries a socket for its FenceMessages. Once for a binding.
  kOpenGate = 7,
  // Names an uploaded model, and in place of a sequence number one of its files: 0 for the model's
  // own, and then its weights in the order of their locations. The reply carries the daemon's copy,
  // if the caller's user made it, which the client can then keep in place of a second.
  kOpenModelFile = 8,
};

// Carries a sync_file. It goes on a gate's socket, before the ring entry that has ring::kFenced and
// this sequence number. There is no reply, so a fence never waits for the daemon's event loop.
struct FenceMessage {
  uint32_t sequence = 0;
};

struct Request {
  Kind kind;
  uint32_t sequence = 0;
  uint64_t handle = 0;
};

struct Reply {
  static Reply Failure(const absl::Status& status);
  void SetText(std::string_view value);
  std::string_view Text() const;
  absl::Status ToStatus() const;

  int32_t code = 0;  // A gRPC status code.
  uint32_t reserved = 0;
  uint64_t handle = 0;
  char text[496] = {};  // The error, or after Hello the session's token. Padded with zeros.
};

static_assert(sizeof(Hello) == 16 && offsetof(Hello, version) == 12);
static_assert(sizeof(FenceMessage) == 4);
static_assert(sizeof(Request) == 16 && offsetof(Request, handle) == 8);
static_assert(sizeof(Reply) == 512 && offsetof(Reply, handle) == 8 && offsetof(Reply, text) == 16);

// Never blocks and never raises SIGPIPE. Sends at most kWelcomeFds fds.
absl::Status SendBytes(int socket, std::span<const std::byte> message, std::span<const int> fds);

// Fills `message` from one packet, and returns the fds that came with it. Blocks if the socket
// does. Fails with DEADLINE_EXCEEDED if nothing has come, UNAVAILABLE on a hang-up,
// INVALID_ARGUMENT for the wrong size or more than `max_fds`, and RESOURCE_EXHAUSTED if the process
// has no room for the fds.
absl::StatusOr<std::vector<UniqueFd>> ReceiveBytes(int socket, std::span<std::byte> message,
                                                   size_t max_fds);

template <typename Message>
absl::Status Send(int socket, const Message& message, std::span<const int> fds = {}) {
  return SendBytes(socket, std::as_bytes(std::span(&message, 1)), fds);
}

template <typename Message>
absl::StatusOr<std::vector<UniqueFd>> Receive(int socket, Message& message, size_t max_fds) {
  return ReceiveBytes(socket, std::as_writable_bytes(std::span(&message, 1)), max_fds);
}

}  // namespace nnmux::channel
