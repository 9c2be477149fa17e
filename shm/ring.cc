#include "shm/ring.h"

#include <linux/futex.h>
#include <sys/eventfd.h>
#include <sys/syscall.h>

#include <algorithm>
#include <cstring>

namespace nnmux::ring {
namespace {

Layout& LayoutOf(const Buffer& memory) { return *reinterpret_cast<Layout*>(memory.bytes().data()); }

uint32_t LapOf(uint64_t position) { return static_cast<uint32_t>(position / kSlots + 1); }

absl::StatusOr<UniqueFd> NewDoorbell() {
  UniqueFd doorbell(eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK));
  if (!doorbell.valid()) return ErrnoStatus("creating a doorbell");
  return doorbell;
}

}  // namespace

absl::Status Record::ToStatus() const {
  if (code == 0) return absl::OkStatus();
  return {static_cast<absl::StatusCode>(code),
          {message, std::min<size_t>(message_size, sizeof message)}};
}

bool Record::PutShape(std::span<const int64_t> shape, size_t& at) {
  if (at + 1 + shape.size() > std::size(shapes)) return false;
  shapes[at++] = std::ssize(shape);
  for (const int64_t extent : shape) shapes[at++] = extent;
  shape_words = static_cast<uint32_t>(at);
  return true;
}

std::optional<std::span<const int64_t>> Record::NextShape(size_t& at) const {
  const size_t words = std::min<size_t>(shape_words, std::size(shapes));
  if (at >= words) return std::nullopt;
  const auto rank = static_cast<uint64_t>(shapes[at]);
  if (rank > kMaxRank || at + 1 + rank > words) return std::nullopt;
  const std::span<const int64_t> shape(shapes + at + 1, rank);
  at += 1 + rank;
  return shape;
}

absl::StatusOr<std::unique_ptr<Producer>> Producer::Attach(UniqueFd memory, UniqueFd doorbell) {
  NNMUX_ASSIGN_OR_RETURN(std::unique_ptr<Buffer> buffer, ImportBuffer(std::move(memory)));
  if (buffer->bytes().size() != sizeof(Layout)) {
    return Invalid("the ring has ", buffer->bytes().size(), " bytes; expected ", sizeof(Layout));
  }
  if (!buffer->writable()) return Invalid("the ring is read-only");
  return std::unique_ptr<Producer>(new Producer(std::move(buffer), std::move(doorbell)));
}

Producer::Producer(std::unique_ptr<Buffer> memory, UniqueFd doorbell)
    : memory_(std::move(memory)), layout_(LayoutOf(*memory_)), doorbell_(std::move(doorbell)) {}

bool Producer::Push(const Submission& submission, Queue queue) {
  layout_.records[submission.slot].state.store(kPending, std::memory_order_relaxed);
  const uint64_t position =
      positions_[static_cast<int>(queue)].fetch_add(1, std::memory_order_acq_rel);
  Entry& entry = EntryAt(layout_, queue, position);
  entry.slot.store(submission.slot, std::memory_order_relaxed);
  entry.flags.store(submission.flags, std::memory_order_relaxed);
  entry.binding.store(submission.binding, std::memory_order_relaxed);
  entry.deadline_ns.store(submission.deadline_ns, std::memory_order_relaxed);
  entry.sequence.store(submission.sequence, std::memory_order_relaxed);
  entry.after_slot.store(submission.after_slot, std::memory_order_relaxed);
  entry.after_sequence.store(submission.after_sequence, std::memory_order_relaxed);
  entry.lap.store(LapOf(position));
  if (queue == Queue::kOrdinary && layout_.header.polling.load() != 0) return true;
  eventfd_write((queue == Queue::kRealtime ? realtime_doorbell_ : doorbell_).get(), 1);
  return false;
}

bool Producer::Sleep(uint16_t slot, std::chrono::milliseconds timeout) {
  std::atomic<uint32_t>& state = layout_.records[slot].state;
  uint32_t seen = kPending;
  if (state.compare_exchange_strong(seen, kSleeping) || seen == kSleeping) {
    const timespec limit = {timeout.count() / 1000, timeout.count() % 1000 * 1'000'000};
    syscall(SYS_futex, &state, FUTEX_WAIT, kSleeping, &limit);
  }
  return IsDone(slot);
}

std::string Producer::Farewell() const {
  const auto& text = layout_.header.farewell;
  return {text, strnlen(text, sizeof text)};
}

absl::StatusOr<std::unique_ptr<Consumer>> Consumer::Create() {
  NNMUX_ASSIGN_OR_RETURN(std::unique_ptr<Buffer> memory,
                         CreateBuffer(sizeof(Layout), "nnmux-ring"));
  NNMUX_ASSIGN_OR_RETURN(UniqueFd doorbell, NewDoorbell());
  return std::unique_ptr<Consumer>(new Consumer(std::move(memory), std::move(doorbell)));
}

Consumer::Consumer(std::unique_ptr<Buffer> memory, UniqueFd doorbell)
    : memory_(std::move(memory)), layout_(LayoutOf(*memory_)), doorbell_(std::move(doorbell)) {}

absl::Status Consumer::OpenRealtimeDoorbell(const std::function<absl::Status(int)>& watch) {
  NNMUX_ASSIGN_OR_RETURN(UniqueFd doorbell, NewDoorbell());
  NNMUX_RETURN_IF_ERROR(watch(doorbell.get()));
  realtime_doorbell_ = std::move(doorbell);
  return absl::OkStatus();
}

absl::StatusOr<std::optional<Submission>> Consumer::Pop(Queue queue) {
  std::atomic<uint64_t>& next = positions_[static_cast<int>(queue)];
  uint64_t position = next.load();
  uint32_t lap = 0;
  Submission copy;
  do {
    const Entry& entry = EntryAt(layout_, queue, position);
    lap = entry.lap.load();
    if (lap == LapOf(position) - 1) return std::nullopt;
    copy = {.binding = entry.binding.load(std::memory_order_relaxed),
            .slot = entry.slot.load(std::memory_order_relaxed),
            .flags = entry.flags.load(std::memory_order_relaxed),
            .sequence = entry.sequence.load(std::memory_order_relaxed),
            .deadline_ns = entry.deadline_ns.load(std::memory_order_relaxed),
            .after_slot = entry.after_slot.load(std::memory_order_relaxed),
            .after_sequence = entry.after_sequence.load(std::memory_order_relaxed)};
    // If another thread took the entry, the copy may be torn, so checks come after the claim.
  } while (!next.compare_exchange_strong(position, position + 1));

  const auto damaged = [&](const auto&... what) {
    return Invalid("the ring is damaged: entry ", position, " has ", what...);
  };
  if (lap != LapOf(position)) return damaged("lap ", lap, "; expected ", LapOf(position));
  if (copy.slot >= kSlots) return damaged("slot ", copy.slot, "; expected less than ", kSlots);
  if ((copy.flags & ~(kNotify | kFenced | kChained)) != 0) {
    return damaged("the unknown flags ", copy.flags);
  }
  if ((copy.flags & kChained) != 0 && copy.after_slot >= kSlots) {
    return damaged("after_slot ", copy.after_slot, "; expected less than ", kSlots);
  }
  return copy;
}

Record& Consumer::BeginRecord(uint16_t slot, const absl::Status& status) {
  Record& record = layout_.records[slot];
  record.code = status.raw_code();
  record.message_size = status.message().copy(record.message, sizeof record.message);
  record.submitted_ns = record.started_ns = record.finished_ns = 0;
  record.compute_ns = record.device_ns = 0;
  record.missed = 0;
  record.shape_words = 0;
  return record;
}

void Consumer::Publish(uint16_t slot) {
  std::atomic<uint32_t>& state = layout_.records[slot].state;
  if (state.exchange(kDone, std::memory_order_acq_rel) == kSleeping) {
    syscall(SYS_futex, &state, FUTEX_WAKE, 1);
  }
}

void Consumer::SetFarewell(std::string_view reason) {
  if (has_farewell_.exchange(true)) return;
  auto& text = layout_.header.farewell;
  text[reason.copy(text, sizeof text - 1)] = '\0';
}

}  // namespace nnmux::ring
