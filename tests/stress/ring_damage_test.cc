// Each field of the ring at each edge of its range, in both queues, and where they wrap round.
#include <sys/eventfd.h>

#include "tests/stress/soak.h"

namespace nnmux::testing {
namespace {

using channel::Kind;
using client::Handle;
using ring::kSlots;

constexpr uint16_t kLeaderSlot = 1;
constexpr uint16_t kLeaderSequence = 1000;
constexpr uint16_t kFillerSlot = 2;

enum class Outcome { kRuns, kRunsOrIsLate, kIsRefused, kIsNotSeen, kEndsTheSession };

// A client that writes the entries of one queue by hand.
class Writer {
 public:
  // Its next entry is at `position`, and follows a run that has succeeded.
  Writer(const Site& site, ring::Queue queue, uint64_t position)
      : raw_(site.socket()), queue_(queue), binding_(raw_.BindCounter(1)) {
    if (queue == ring::Queue::kRealtime) {
      EXPECT_EQ(raw_.control->Release(binding_), absl::OkStatus());
      binding_ = raw_.Bind(raw_.model, raw_.buffer, {.priority = NNMUX_REALTIME}).value().binding;
      realtime_doorbell_ = raw_.Open(Kind::kOpenRealtimeDoorbell, binding_);
    }
    gate_ = raw_.Open(Kind::kOpenGate, binding_);
    for (; position_ + 1 < position; ++position_) {
      entry().slot = kFillerSlot;
      entry().lap = lap();
    }
    entry().slot = kLeaderSlot;
    entry().binding = binding_;
    entry().sequence = kLeaderSequence;
    Submit(lap());
    EXPECT_EQ(raw_.Await(kLeaderSlot), absl::OkStatus());
    ++position_;

    raw_.SetTrips(2);
    entry().slot = 0;
    entry().binding = binding_;
    entry().after_slot = kLeaderSlot;
    entry().after_sequence = kLeaderSequence;
  }

  ring::Layout& layout() const { return raw_.layout(); }
  ring::Entry& entry() const { return ring::EntryAt(layout(), queue_, position_); }
  uint32_t lap() const { return position_ / kSlots + 1; }
  Handle binding() const { return binding_; }

  // `damage` comes last before the entry is published.
  void Submit(
      uint32_t with_lap, const std::function<void()>& damage = [] {}) const {
    layout().records[entry().slot % kSlots].state = ring::kPending;
    damage();
    entry().lap = with_lap;
    eventfd_write(realtime_doorbell_.valid() ? realtime_doorbell_.get() : raw_.doorbell, 1);
  }

  void Expect(Outcome outcome) const {
    const uint16_t slot = entry().slot;
    if (outcome == Outcome::kEndsTheSession) {
      ASSERT_TRUE(raw_.IsDropped());
      EXPECT_THAT(raw_.ring->Farewell(), HasSubstr("the ring is damaged"));
      EXPECT_EQ(raw_.total(), 1);
      return;
    }
    if (outcome == Outcome::kIsNotSeen) {
      EXPECT_FALSE(raw_.ring->Sleep(slot, std::chrono::milliseconds(5)));
      Submit(lap());
    }
    if (outcome == Outcome::kIsRefused || outcome == Outcome::kRunsOrIsLate) {
      ASSERT_TRUE(raw_.ring->Sleep(slot, RawClient::kPatience));
      const absl::Status status = raw_.ring->record(slot).ToStatus();
      EXPECT_TRUE(outcome == Outcome::kIsRefused ? !status.ok() && raw_.total() == 1
                                                 : status.ok() || absl::IsDeadlineExceeded(status))
          << status;
    } else {
      // The damage may have been to the state.
      ASSERT_TRUE(Eventually([&] { return raw_.total() == 2 && raw_.ring->IsDone(slot); }));
      EXPECT_EQ(raw_.ring->record(slot).ToStatus(), absl::OkStatus());
    }
    EXPECT_EQ(raw_.ring->Farewell(), "");
  }

 private:
  RawClient raw_;
  const ring::Queue queue_;
  Handle binding_;
  UniqueFd realtime_doorbell_;
  UniqueFd gate_;
  uint64_t position_ = 0;
};

// A field's value, as one of the six edges of the range that ends at its limit.
struct Edge {
  static constexpr int kCount = 6;

  uint64_t Of(uint64_t limit) const {
    const uint64_t values[kCount] = {0, 1, limit - 1, limit, limit + 1, UINT64_MAX};
    return values[index];
  }

  int index;
};

struct Field {
  const char* name;
  // Submits an entry with the field at that edge, and returns what must come of it.
  Outcome (*submit)(const Writer& writer, Edge edge);
};

template <typename Place>
Outcome Overwrite(const Writer& writer, Place& place, uint64_t value) {
  writer.Submit(writer.lap(), [&] { place = value; });
  return Outcome::kRuns;
}

const Field kFields[] = {
    {"lap",
     [](const Writer& writer, Edge edge) {
       const auto lap = static_cast<uint32_t>(edge.Of(writer.lap()));
       writer.Submit(lap);
       if (lap == writer.lap()) return Outcome::kRuns;
       return lap == writer.lap() - 1 ? Outcome::kIsNotSeen : Outcome::kEndsTheSession;
     }},
    {"slot",
     [](const Writer& writer, Edge edge) {
       writer.entry().slot = edge.Of(kSlots);
       writer.Submit(writer.lap());
       return writer.entry().slot < kSlots ? Outcome::kRuns : Outcome::kEndsTheSession;
     }},
    {"flags",
     [](const Writer& writer, Edge edge) {
       constexpr uint16_t kLimit = 2 * ring::kChained;
       Overwrite(writer, writer.entry().flags, edge.Of(kLimit));
       if (writer.entry().flags >= kLimit) return Outcome::kEndsTheSession;
       return (writer.entry().flags & ring::kFenced) != 0 ? Outcome::kIsRefused : Outcome::kRuns;
     }},
    {"binding",
     [](const Writer& writer, Edge edge) {
       Overwrite(writer, writer.entry().binding, edge.Of(writer.binding()));
       return writer.entry().binding == writer.binding() ? Outcome::kRuns : Outcome::kIsRefused;
     }},
    {"deadline_ns",
     [](const Writer& writer, Edge edge) {
       Overwrite(writer, writer.entry().deadline_ns, edge.Of(INT64_MAX));
       return writer.entry().deadline_ns == 1 ? Outcome::kRunsOrIsLate : Outcome::kRuns;
     }},
    {"sequence",
     [](const Writer& writer, Edge edge) {
       return Overwrite(writer, writer.entry().sequence, edge.Of(1 << 16));
     }},
    {"after_slot",
     [](const Writer& writer, Edge edge) {
       writer.entry().flags = ring::kChained;
       Overwrite(writer, writer.entry().after_slot, edge.Of(kSlots));
       if (writer.entry().after_slot >= kSlots) return Outcome::kEndsTheSession;
       return writer.entry().after_slot == kLeaderSlot ? Outcome::kRuns : Outcome::kIsRefused;
     }},
    {"after_sequence",
     [](const Writer& writer, Edge edge) {
       writer.entry().flags = ring::kChained;
       Overwrite(writer, writer.entry().after_sequence, edge.Of(kLeaderSequence));
       return writer.entry().after_sequence == kLeaderSequence ? Outcome::kRuns
                                                               : Outcome::kIsRefused;
     }},
    {"polling",
     [](const Writer& writer, Edge edge) {
       return Overwrite(writer, writer.layout().header.polling, edge.Of(2));
     }},
    {"state",
     [](const Writer& writer, Edge edge) {
       return Overwrite(writer, writer.layout().records[0].state, edge.Of(ring::kSleeping + 1));
     }},
    {"code",
     [](const Writer& writer, Edge edge) {
       return Overwrite(writer, writer.layout().records[0].code, edge.Of(17));
     }},
    {"message_size",
     [](const Writer& writer, Edge edge) {
       ring::Record& record = writer.layout().records[0];
       return Overwrite(writer, record.message_size, edge.Of(sizeof record.message));
     }},
    {"shape_words", [](const Writer& writer, Edge edge) {
       ring::Record& record = writer.layout().records[0];
       return Overwrite(writer, record.shape_words, edge.Of(std::size(record.shapes)));
     }}};

void Damage(const Site& site, const Field& field, ring::Queue queue) {
  for (const uint64_t position : {uint32_t{1}, kSlots - 1, kSlots}) {
    for (int edge = 0; edge < Edge::kCount; ++edge) {
      SCOPED_TRACE(Cat(field.name, " at edge ", edge, ", in entry ", position, " of queue ",
                       static_cast<int>(queue)));
      const Writer writer(site, queue, position);
      writer.Expect(field.submit(writer, {edge}));
    }
  }
}

const SoakFault kFault("ring damage", [](Site& site, Dice& dice) {
  Damage(site, kFields[dice.Between(0, std::ssize(kFields) - 1)],
         dice.Pick({ring::Queue::kOrdinary, ring::Queue::kRealtime}));
});

TEST(RingDamage, AffectsOnlyItsOwnClient) {
  Site site;
  for (const Field& field : kFields) {
    Damage(site, field, ring::Queue::kOrdinary);
    Damage(site, field, ring::Queue::kRealtime);
    ASSERT_TRUE(site.Recovers()) << field.name;
    if (HasFailure()) return;
  }
}

}  // namespace
}  // namespace nnmux::testing
