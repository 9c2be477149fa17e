// What the daemon and a worker say to each other. This header is the wire specification.
//
// Control: a SOCK_SEQPACKET socket, the worker's fd 3. Each packet is a Message with at most one
// fd. A payload is a sealed memfd (encoding.h). Either side may call the other, and a kReply
// repeats the call's number.
//
// Runs: a few lanes (LanesOf()), each with a ring (shm/ring.h) and one run at a time. The daemon is
// the ring's producer. The doorbell is a pipe, which unlike an eventfd a worker cannot make block.
//   1. The daemon fills a RunBlock, at the start of a buffer that the worker has mapped, and pushes
//      an entry whose `binding` is that buffer. An entry with none may come first, to wake the
//      worker.
//   2. The worker publishes the record, with `question` set if it needs something to go on.
//   3. For a question the daemon fills `answer`, pushes an entry with no binding, which makes the
//      record pending again, and increments `answers`. Step 2 follows.
//
// Once the module is loaded the worker may write anything anywhere, so the daemon copies what it
// reads before checking it.
#pragma once

#include <atomic>
#include <cstdint>
#include <string>
#include <vector>

#include "backends/module.h"
#include "backends/worker/encoding.h"
#include "graph/opaque.h"
#include "shm/sealed_file.h"

namespace nnmux {

inline auto Fields(DeviceInfo& it) {
  return std::tie(it.kind, it.name, it.runtime_version, it.sharing, it.cores, it.notes);
}
inline auto Fields(PackageFolder& it) { return std::tie(it.name, it.folder, it.entry); }
inline auto Fields(Dimension& it) { return std::tie(it.extent, it.name); }
inline auto Fields(Port& it) {
  return std::tie(it.name, it.type, it.dimensions, it.scale, it.zero_point);
}
inline auto Fields(OpaqueFacts& it) { return std::tie(it.inputs, it.outputs, it.metadata); }
inline auto Fields(StepReport& it) {
  return std::tie(it.name, it.op, it.input_shapes, it.output_shapes, it.tasks, it.calls,
                  it.nanoseconds);
}

}  // namespace nnmux

namespace nnmux::worker {

inline constexpr int kControlFd = 3;

enum class Kind : uint32_t {
  kReply = 1,
  // The daemon's calls. The first three come in this order, and the second once for each lane.
  kEnterSandbox,  // SandboxRules. The reply's text names the sandbox.
  kOpenLane,      // `object` is the lane, `value` the Sharing, with the doorbell. Reply: the ring,
                  // `value` the thread.
  kOpenModule,    // ModuleSetup. Reply: ModuleFacts.
  kSupports,      // A graph file. Reply: a Verdict for each node.
  kDescribe,      // A graph file. Reply: OpaqueFacts.
  kManage,        // Properties, for the model `object`. Reply: Properties.
  kCompile,       // A graph file, to be `object`. The reply's `value` is the weights' size.
  kSpecialize,    // The input shapes, for the model `value`, to be `object`. Reply: PlanFacts.
  kRelease,       // `object` is a model or a plan.
  kMap,           // A buffer, to be `object`.
  // The daemon's, with no reply.
  kUnmap,
  kCancel,  // The run numbered `value` in the lane `object`.
  // The worker's.
  kCacheGet,   // The key. Reply: the entry, if there is one.
  kCachePut,   // The key, of `value` bytes, and then the entry. The reply is empty.
  kLastWords,  // No reply. It is dying on the thread of the call `call`, or the lane `object` - 1.
};

inline constexpr int kMostCores = 8;

// A thread in the daemon and one in the worker, which take one run at a time.
struct LaneSpec {
  static size_t Count(Sharing sharing, int cores);
  static size_t IndexOf(Sharing sharing, Priority priority, int core);
  static LaneSpec At(Sharing sharing, size_t index);

  Priority threads_class;
  int core;
  // Lanes with the same slot never run at once, and so share executions.
  size_t slot;
};

struct Message {
  static Message Reply(const Message& call, const absl::Status& status = absl::OkStatus());
  void SetText(std::string_view words);
  std::string_view Text() const;

  Kind kind{};
  int32_t code = 0;  // A gRPC status code.
  uint64_t call = 0;
  uint64_t object = 0;
  uint64_t value = 0;
  char text[2016] = {};
};

struct Packet {
  Message message;
  UniqueFd fd;
};

// Fails with UNAVAILABLE on a hang-up. Neither blocks: false, or nothing, means try again.
absl::StatusOr<bool> TrySend(int socket, const Packet& packet);
// A message whose fd there was no room for comes with RESOURCE_EXHAUSTED as its code.
absl::StatusOr<std::optional<Packet>> TryReceive(int socket);

inline constexpr size_t kLargestPayload = size_t{16} << 20;
inline constexpr size_t kLargestCachePayload = size_t{256} << 20;

absl::StatusOr<UniqueFd> MakePayload(std::string_view bytes);
// Takes an untrusted fd. What is mapped cannot change.
absl::StatusOr<Mapping> MapPayload(UniqueFd fd, size_t limit);

template <typename T>
absl::StatusOr<T> ReadPayload(UniqueFd fd, size_t limit = kLargestPayload) {
  NNMUX_ASSIGN_OR_RETURN(const Mapping payload, MapPayload(std::move(fd), limit));
  return Decode<T>(payload.bytes());
}

struct SandboxRules {
  std::vector<std::string> kinds;     // To try in turn: "landlock", "namespace" or "none".
  std::vector<std::string> readable;  // Patterns, as glob(7).
  std::vector<std::string> writable;
  std::string scratch;
  uint64_t memory = 0;
};
inline auto Fields(SandboxRules& it) {
  return std::tie(it.kinds, it.readable, it.writable, it.scratch, it.memory);
}

struct ModuleSetup {
  std::string path;
  std::vector<std::pair<std::string, std::string>> settings;
  uint8_t allow_fp16 = 0;
  int threads = 1;
  std::vector<PackageFolder> packages;
};
inline auto Fields(ModuleSetup& it) {
  return std::tie(it.path, it.settings, it.allow_fp16, it.threads, it.packages);
}

struct ModuleFacts {
  DeviceInfo device;
  std::vector<PluginOperator> operators;
};
inline auto Fields(ModuleFacts& it) { return std::tie(it.device, it.operators); }

// A status code and its message.
using Verdict = std::pair<int32_t, std::string>;

struct PlanFacts {
  std::vector<std::optional<Shape>> output_shapes;
  uint64_t arena_bytes = 0;
};
inline auto Fields(PlanFacts& it) { return std::tie(it.output_shapes, it.arena_bytes); }

// Bytes in a mapped buffer. Buffers are numbered from 1.
struct Place {
  uint64_t buffer = 0;
  uint64_t offset = 0;
  uint64_t bytes = 0;
};

struct RunPort {
  Place place;
  uint64_t rank;  // The worker's, with `extents`, for an output.
  int64_t extents[kMaxRank];
};

// Whether a run may go on to its next slice.
enum class Gate : uint32_t { kOpen, kHeld, kStopped };

struct Question {
  enum class For : uint32_t { kNothing, kWorkingMemory, kOutput, kProfile };

  For what = For::kNothing;
  uint32_t output = 0;
  uint64_t bytes = 0;
};

// A RunPort for each input and then for each output follows it.
struct alignas(64) RunBlock {
  RunPort* ports() { return reinterpret_cast<RunPort*>(this + 1); }

  // The daemon's. The first two are futexes.
  std::atomic<Gate> gate;
  std::atomic<uint32_t> answers;
  uint64_t plan;
  uint64_t working_bytes;  // What the run may use without asking.
  uint32_t input_count;
  uint32_t output_count;
  Priority priority;
  uint32_t wants_profile;
  uint32_t granted;
  Place answer;  // Room for an output, or for the encoded profile.

  // The worker's.
  std::atomic<uint32_t> slices;  // Incremented on entering MakeWay() and on leaving it.
  Question question;
};

static_assert(sizeof(Message) == 2048 && sizeof(RunPort) == 160 && sizeof(RunBlock) == 128);

// On a 32-bit word of shared memory. Sleeping may end early.
void SleepWhile(const void* word, uint32_t value);
void WakeSleepers(const void* word);

}  // namespace nnmux::worker
