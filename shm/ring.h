// The ring: the memory through which one client starts runs and learns their results. This header
// is its wire specification, under channel::kVersion. The daemon creates it, zero-filled.
//
//   0        Header    written by the daemon
//   4096     Entry     x kSlots, written by the client: a queue of runs to start
//   36864    Entry     x kSlots: the same for realtime runs, which so never wait behind others
//   69632    Record    x kSlots, written by the daemon but for `state`: the result of a run
//
// A run:
//   1. The client picks a slot that has no run outstanding, and sets its record's state to
//      kPending. With one run a slot, a queue cannot overflow.
//   2. It fills the entry at position p, which is entries[p % kSlots], and last stores
//      lap = p / kSlots + 1. Positions count from 0, and each side keeps its own, privately.
//   3. If `polling` is then 0, it writes to the doorbell, an eventfd. The daemon clears `polling`
//      before its last look at the queue, so one of the two sees the other. The realtime queue has
//      a doorbell of its own, from channel::Kind::kOpenRealtimeDoorbell, which is always rung.
//   4. To sleep, the client changes the state to kSleeping and waits on it as a futex.
//   5. The daemon fills the record and sets the state to kDone, waking the futex if it was
//      kSleeping.
//
// The client may write anything anywhere at any time. So the daemon copies an entry before checking
// it, reads nothing else back but `state`, and ends the session for an entry that breaks the rules.
#pragma once

#include <atomic>
#include <chrono>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "base/shape.h"
#include "base/status.h"
#include "shm/buffer.h"

namespace nnmux::ring {

inline constexpr uint32_t kSlots = 1024;

enum class Queue { kOrdinary, kRealtime };

struct Header {
  std::atomic<uint32_t> polling;  // Non-zero while a thread of the daemon is watching the queue.
  char reserved[3580];
  char farewell[512];  // Why the daemon ended the session. Written before it hangs up.
};

// Also send a byte to the binding's notifier, after step 5.
inline constexpr uint16_t kNotify = 1;
// The next two need channel::Kind::kOpenGate.
// Wait for the sync_file of the channel::FenceMessage that has the entry's sequence number.
inline constexpr uint16_t kFenced = 2;
// Wait for the run that `after_slot` and `after_sequence` name, and fail if it does. That must be
// the last run that the daemon has taken for that slot, so there can be no cycle. Hence this entry
// goes in the same queue as that run's did, whatever its own class, unless that run is done.
inline constexpr uint16_t kChained = 4;

struct Entry {
  std::atomic<uint32_t> lap;
  std::atomic<uint16_t> slot;
  std::atomic<uint16_t> flags;
  std::atomic<uint64_t> binding;
  std::atomic<int64_t> deadline_ns;  // From when the daemon takes the entry. None unless above 0.
  std::atomic<uint32_t> sequence;    // Names the run, for channel::Kind::kCancel.
  std::atomic<uint16_t> after_slot;
  std::atomic<uint16_t> after_sequence;  // The low 16 bits.
};

enum State : uint32_t { kDone = 0, kPending = 1, kSleeping = 2 };

// A successful run touches only the first cache line, unless a shape depends on the data.
struct Record {
  absl::Status ToStatus() const;
  // Writes a shape at word `at`, which it moves on. False if there is no room.
  bool PutShape(std::span<const int64_t> shape, size_t& at);
  // The shape at word `at`, which it moves on. Empty if there is none.
  std::optional<std::span<const int64_t>> NextShape(size_t& at) const;

  std::atomic<uint32_t> state;
  int32_t code;  // A gRPC status code.
  // On the daemon's CLOCK_MONOTONIC.
  int64_t submitted_ns;
  int64_t started_ns;
  int64_t finished_ns;
  // Hints for whether to spin during the next run: the CPU that finished this one (-1 if it used a
  // worker), and whether a core was unlikely to be wanted by the daemon or another client.
  int32_t cpu;
  uint16_t core_is_free;
  uint16_t missed;  // It ended after its deadline, or after its stream's next frame was due.
  uint32_t message_size;
  uint32_t shape_words;
  // For how long at least one core worked on it, and that summed over the cores.
  int64_t compute_ns;
  int64_t device_ns;
  char message[960];
  // The rank and then the extents of each output whose shape depends on the data, in the model's
  // order. Set if the code is OK, or OUT_OF_RANGE: an output did not fit.
  int64_t shapes[896];
};

struct Layout {
  Header header;
  Entry entries[kSlots];
  Entry realtime_entries[kSlots];
  Record records[kSlots];
};

static_assert(std::atomic<uint16_t>::is_always_lock_free &&
              std::atomic<uint64_t>::is_always_lock_free);
static_assert(sizeof(Header) == 4096 && offsetof(Header, farewell) == 3584);
static_assert(sizeof(Entry) == 32 && offsetof(Entry, slot) == 4 && offsetof(Entry, binding) == 8 &&
              offsetof(Entry, sequence) == 24 && offsetof(Entry, after_slot) == 28);
static_assert(sizeof(Record) == 8192 && offsetof(Record, cpu) == 32 &&
              offsetof(Record, compute_ns) == 48 && offsetof(Record, message) == 64 &&
              offsetof(Record, shapes) == 1024);
static_assert(offsetof(Layout, entries) == 4096 && offsetof(Layout, records) == 69632);

inline Entry& EntryAt(Layout& layout, Queue queue, uint64_t position) {
  // Through a pointer: GCC 12's bounds sanitizer miscompiles a subscript of a choice between
  // arrays.
  Entry* entries = queue == Queue::kRealtime ? layout.realtime_entries : layout.entries;
  return entries[position % kSlots];
}

// A private copy of an entry. One from Consumer::Pop() has valid slots and flags.
struct Submission {
  uint64_t binding = 0;
  uint16_t slot = 0;
  uint16_t flags = 0;
  uint32_t sequence = 0;
  int64_t deadline_ns = 0;
  uint16_t after_slot = 0;
  uint16_t after_sequence = 0;
};

// The client's side. Thread-safe.
class Producer {
 public:
  static absl::StatusOr<std::unique_ptr<Producer>> Attach(UniqueFd memory, UniqueFd doorbell);

  // Once, before the first push to the realtime queue.
  void SetRealtimeDoorbell(UniqueFd doorbell) { realtime_doorbell_ = std::move(doorbell); }
  bool has_realtime_doorbell() const { return realtime_doorbell_.valid(); }

  // Returns whether the daemon was awake, so that no system call was needed.
  bool Push(const Submission& submission, Queue queue = Queue::kOrdinary);
  bool IsDone(uint16_t slot) const {
    return record(slot).state.load(std::memory_order_acquire) == kDone;
  }
  // Returns IsDone(), and may do so early.
  bool Sleep(uint16_t slot, std::chrono::milliseconds timeout);
  const Record& record(uint16_t slot) const { return layout_.records[slot]; }
  std::string Farewell() const;

 private:
  Producer(std::unique_ptr<Buffer> memory, UniqueFd doorbell);

  std::unique_ptr<Buffer> memory_;
  Layout& layout_;
  UniqueFd doorbell_;
  UniqueFd realtime_doorbell_;
  std::atomic<uint64_t> positions_[2] = {};  // By Queue.
};

// The daemon's side. Thread-safe, and never blocks.
class Consumer {
 public:
  static absl::StatusOr<std::unique_ptr<Consumer>> Create();

  // The check for an idle queue: two loads.
  bool IsEmpty(Queue queue = Queue::kOrdinary) const {
    const uint64_t position = positions_[static_cast<int>(queue)];
    return EntryAt(layout_, queue, position).lap == static_cast<uint32_t>(position / kSlots);
  }
  // Nothing if the queue is empty, and an error if it is damaged.
  absl::StatusOr<std::optional<Submission>> Pop(Queue queue = Queue::kOrdinary);

  // Returns the slot's record with `status` and no shapes, to be filled in and then published.
  Record& BeginRecord(uint16_t slot, const absl::Status& status);
  void Publish(uint16_t slot);

  // After clearing it, a sequentially consistent fence must precede the last look at the queue.
  void SetPolling(bool polling) {
    layout_.header.polling.store(polling ? 1 : 0, std::memory_order_relaxed);
  }
  // Only the first reason is kept.
  void SetFarewell(std::string_view reason);

  int memory_fd() const { return memory_->fd(); }
  int doorbell_fd() const { return doorbell_.get(); }

  // Most clients never need it. It is kept only if `watch` accepts it. These two are for one
  // thread.
  absl::Status OpenRealtimeDoorbell(const std::function<absl::Status(int)>& watch);
  int realtime_doorbell_fd() const { return realtime_doorbell_.get(); }  // -1 until it is opened.

 private:
  Consumer(std::unique_ptr<Buffer> memory, UniqueFd doorbell);

  std::unique_ptr<Buffer> memory_;
  Layout& layout_;
  UniqueFd doorbell_;
  UniqueFd realtime_doorbell_;
  std::atomic<uint64_t> positions_[2] = {};  // By Queue.
  std::atomic<bool> has_farewell_ = false;
};

}  // namespace nnmux::ring
