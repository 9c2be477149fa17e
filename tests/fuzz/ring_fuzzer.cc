// A client's writes to its ring, taken by the daemon's pool and run by real bindings.
#include <sys/eventfd.h>

#include <map>
#include <set>

#include "daemon/core/binding.h"
#include "daemon/core/stream.h"
#include "tests/daemon/test_models.h"
#include "tests/fuzz/local_door.h"
#include "tests/fuzz/promises.h"
#include "tests/fuzz/script.h"
#include "tests/fuzz/target.h"

namespace nnmux::fuzz {
namespace {

// What a step can name. The bindings' regions are in this order.
enum Name : uint8_t {
  kPlain,
  kGated,
  kAlsoGated,
  kFrame,  // These three share a stream that keeps only its newest frame.
  kSecondFrame,
  kThirdFrame,
  kRealtime,
  kNonZero,  // Its output's shape depends on the data, and does not fit.
  kBuffer,
  kForeign,
  kNothing,
  kNames,
};

enum Action : uint8_t {
  kPush,
  kPushRealtime,
  kFlood,  // Pushes `sequence` % 2048 entries, to go round the ring and past the limit on refusals.
  kAwait,
  kScribble,  // Writes `value` to the ring, at byte `sequence` * 4.
  kCancel,
  kRelease,
  kSendFence,  // With an fd that is no sync_file, or if `value` is 0 with none.
  kActions,
};

struct Step {
  uint8_t action = kPush;
  uint8_t name = kPlain;
  uint16_t slot = 0;
  uint16_t flags = 0;
  uint16_t after_slot = 0;
  uint32_t sequence = 0;
  uint32_t after_sequence = 0;
  int64_t value = 0;  // A push's deadline.
};

class Player {
 public:
  Player(LocalDoor& door, const std::shared_ptr<const CompiledModel>& non_zero)
      : door_(door), visitor_(door, door.peer()) {
    const std::shared_ptr<Stream> stream =
        Stream::Create(door.core(), door.relu(), {.newest_wins = true},
                       visitor_.session().NewCharge())
            .value();
    for (const Name name : {kPlain, kGated, kAlsoGated}) {
      handles_[name] = visitor_.Bind({door.relu()});
    }
    for (const Name name : {kFrame, kSecondFrame, kThirdFrame}) {
      handles_[name] = visitor_.Bind({door.relu(), stream});
    }
    handles_[kRealtime] = visitor_.Bind({door.relu(), nullptr, Priority::kRealtime});
    handles_[kNonZero] = visitor_.Bind({non_zero});
    handles_[kBuffer] = visitor_.buffer_handle();
    handles_[kForeign] = door.foreign_binding();
    for (const Name name : {kGated, kAlsoGated, kFrame, kSecondFrame}) {
      gates_[name] = visitor_.Open(channel::Kind::kOpenGate, handles_[name]);
    }
    notifier_ = visitor_.Open(channel::Kind::kOpenNotifier, handles_[kPlain]);
    visitor_.ring().SetRealtimeDoorbell(
        visitor_.Open(channel::Kind::kOpenRealtimeDoorbell, handles_[kRealtime]));
  }

  void Play(Step step) {
    const auto name = static_cast<Name>(step.name % kNames);
    switch (step.action % kActions) {
      case kPush:
        return Push(step, ring::Queue::kOrdinary);
      case kPushRealtime:
        return Push(step, ring::Queue::kRealtime);
      case kFlood:
        if (std::exchange(has_flooded_, true)) return;
        for (uint32_t left = step.sequence % 2048; left > 0; --left) {
          Push(step, ring::Queue::kOrdinary);
          step.slot = (step.slot + 1) % ring::kSlots;
        }
        return;
      case kAwait:
        return Await();
      case kScribble: {
        Await();
        is_scribbled_ = true;
        const size_t at = step.sequence * size_t{4} % (sizeof(ring::Layout) - sizeof step.value);
        std::memcpy(&visitor_.ring_memory().bytes()[at], &step.value, sizeof step.value);
        return door_.core().inbox->Flush();
      }
      case kCancel: {
        const auto binding = visitor_.session().Find<Binding>(handles_[name]);
        if (binding.ok()) (*binding)->Cancel(step.sequence);
        return;
      }
      case kRelease:
        return visitor_.session().Release(handles_[name]).IgnoreError();
      default: {
        const UniqueFd fence(eventfd(0, EFD_CLOEXEC));
        const int fds[] = {fence.get()};
        channel::Send(gates_[name].get(), channel::FenceMessage{step.sequence},
                      std::span(fds, step.value != 0 ? 1 : 0))
            .IgnoreError();
      }
    }
  }

  // Returns whether every run has succeeded.
  bool Finish() {
    Await();
    if (is_scribbled_) door_.core().inbox->Flush();
    RequireSoon([&] { return door_.core().activity.idle(); }, "every run ends");
    const std::span<const std::byte> buffer = visitor_.buffer();
    Require(std::ranges::equal(buffer.first(sizeof Visitor::kInput),
                               std::as_bytes(std::span(Visitor::kInput))),
            "an input is not written");
    for (size_t at = 0; at < buffer.size(); ++at) {
      const bool is_tensor = at % Visitor::kRegionBytes < sizeof Visitor::kRelu &&
                             at / Visitor::kRegionBytes <= kNonZero + 1;
      Require(is_tensor || buffer[at] == std::byte{0}, "only outputs are written");
    }
    if (HasEnded()) {
      RequireSoon([&] { return door_.Turn(), !visitor_.is_connected(); }, "damage ends a session");
    }
    return all_succeeded_ && !is_scribbled_ && !HasEnded();
  }

 private:
  bool HasEnded() const { return !is_scribbled_ && !visitor_.ring().Farewell().empty(); }

  // Not Producer::Push(), which takes only valid slots.
  void Push(const Step& step, ring::Queue queue) {
    if (pending_.size() == ring::kSlots / 2) Await();
    const auto name = static_cast<Name>(step.name % kNames);
    ring::Layout& layout = visitor_.layout();
    if (step.slot < ring::kSlots) layout.records[step.slot].state = ring::kPending;
    pending_.emplace(step.slot, name);
    const uint64_t position = positions_[queue]++;
    ring::Entry& entry = EntryAt(layout, queue, position);
    entry.slot = step.slot;
    entry.flags = step.flags;
    entry.binding = handles_[name];
    entry.deadline_ns = step.value;
    entry.sequence = step.sequence;
    entry.after_slot = step.after_slot;
    entry.after_sequence = static_cast<uint16_t>(step.after_sequence);
    entry.lap = position / ring::kSlots + 1;
    const ring::Consumer& consumer = *visitor_.session().ring();
    eventfd_write(
        queue == ring::Queue::kRealtime ? consumer.realtime_doorbell_fd() : consumer.doorbell_fd(),
        1);
  }

  // What a client has overwritten says nothing.
  void Await() {
    const std::multimap<uint16_t, Name> pushed = std::exchange(pending_, {});
    if (is_scribbled_) return;
    const auto is_done = [&](const auto& run) {
      return run.first < ring::kSlots && visitor_.ring().IsDone(run.first);
    };
    RequireSoon([&] { return HasEnded() || std::ranges::all_of(pushed, is_done); },
                "each entry gets a result, or the session a farewell");
    if (HasEnded()) return;
    for (const auto& [slot, name] : pushed) {
      // Two runs in a slot write one record at once, and the second may still be to come.
      if (pushed.count(slot) > 1) shared_slots_.insert(slot);
      if (!shared_slots_.contains(slot)) Check(visitor_.ring().record(slot), name);
    }
  }

  void Check(const ring::Record& record, Name name) {
    const absl::Status status = record.ToStatus();
    all_succeeded_ &= RequireClear(status) || (name == kNonZero && absl::IsOutOfRange(status));
    Require(!absl::IsInternal(status) && !absl::IsUnknown(status), "an error is the client's");
    Require(name < kBuffer || absl::IsNotFound(status), "only a client's own bindings run");
    Require(!status.ok() || visitor_.HasRelu(name + 1), "a run that succeeds is right");
    if (name != kNonZero || !absl::IsOutOfRange(status)) return;
    size_t word = 0;
    Require(std::ranges::equal(record.NextShape(word).value(), Shape{1, 3}),
            "an output that does not fit has its shape");
  }

  LocalDoor& door_;
  Visitor visitor_;
  Handle handles_[kNames] = {};
  UniqueFd gates_[kNames];
  UniqueFd notifier_;
  std::map<ring::Queue, uint64_t> positions_;
  std::multimap<uint16_t, Name> pending_;  // By slot.
  std::set<uint16_t> shared_slots_;
  bool has_flooded_ = false;
  bool is_scribbled_ = false;
  bool all_succeeded_ = true;
};

}  // namespace

std::vector<std::string> Seeds() {
  constexpr int64_t kHour = 3'600'000'000'000;
  const Step await{kAwait};
  return {
      Script(Step{.flags = ring::kNotify}, await, Step{.slot = 1023, .value = kHour}),
      Script(Step{kPushRealtime, kRealtime, 1}, Step{kPush, kNonZero, 2}),
      Script(Step{.sequence = 1}, Step{kPush, kGated, 1, ring::kChained, 0, 2, 1},
             Step{kPush, kAlsoGated, 2, ring::kChained, 1, 3, 2, kHour}),
      Script(Step{kPush, kFrame}, await, Step{kPush, kSecondFrame, 1, ring::kChained}, await,
             Step{kPush, kThirdFrame, 2}),
      Script(Step{kSendFence, kGated}, Step{.action = kCancel, .name = kGated, .sequence = 7},
             Step{.name = kGated, .sequence = 8}, await, Step{kRelease, kGated}),
      Script(Step{.action = kFlood, .sequence = 1}),
  };
}

bool Try(std::string_view input) {
  static LocalDoor door;
  static const std::shared_ptr<const CompiledModel> non_zero = door.Load(testing::NonZeroModel());
  std::optional<Player> player(std::in_place, door, non_zero);
  while (const std::optional<Step> step = Take<Step>(input)) player->Play(*step);
  const bool all_succeeded = player->Finish();
  player.reset();
  door.RequireRecovery();
  return all_succeeded;
}

}  // namespace nnmux::fuzz
