// A second thread writes on the ring, and on tensors that steer a kernel, while runs use them.
#include <sys/prctl.h>

#include <cmath>

#include "tests/stress/soak.h"
#include "tests/stress/steered_models.h"

namespace nnmux::testing {
namespace {

using namespace std::chrono_literals;
using channel::Kind;
using client::Handle;

// Calls `write` for as long as it lives. It naps between bursts, so that it also breaks into the
// daemon's work when the two have to share a core.
class Scribbler {
 public:
  Scribbler(Dice& dice, std::function<void(Dice&)> write)
      : dice_(dice.engine()),
        write_(std::move(write)),
        thread_([this](const std::stop_token& stop) { Scribble(stop); }) {
    while (writes_ == 0) std::this_thread::sleep_for(100us);
  }

  int64_t writes() const { return writes_; }

 private:
  void Scribble(const std::stop_token& stop) {
    prctl(PR_SET_TIMERSLACK, 1);
    while (!stop.stop_requested()) {
      for (int64_t left = dice_.Between(1, 64); left > 0; --left, ++writes_) write_(dice_);
      std::this_thread::sleep_for(20us);
    }
  }

  Dice dice_;
  const std::function<void(Dice&)> write_;
  std::atomic<int64_t> writes_ = 0;
  std::jthread thread_;
};

// A tensor in a buffer of its own, between margins whose value no right result has.
class Margined {
 public:
  Margined(const Client& client, ElementType type, size_t bytes)
      : type_(type), bytes_(bytes), buffer_(client.CreateBuffer(bytes + 2 * kMargin)) {
    std::memset(buffer_.data(), kPoison, buffer_.size());
  }

  Region region(Dims shape = {}) const { return {buffer_, kMargin, bytes_, std::move(shape)}; }
  int64_t count() const { return static_cast<int64_t>(bytes_ / SizeOf(type_)); }

  void Set(int64_t at, double value) const {
    const double whole = std::isnan(value) ? -1 : std::clamp(value, -0x1p63, 0x1p63 - 1024);
    if (type_ == ElementType::kFloat32) data<float>()[at] = static_cast<float>(value);
    if (type_ == ElementType::kInt64) data<int64_t>()[at] = static_cast<int64_t>(whole);
    if (SizeOf(type_) == 1) data<uint8_t>()[at] = static_cast<int64_t>(whole);
  }

  // These two change every element at once.
  void Clear() const { std::memset(buffer_.data() + kMargin, 0, bytes_); }
  void Restore() const { std::memcpy(buffer_.data() + kMargin, kept_.data(), bytes_); }
  void Keep() { kept_.assign(buffer_.data() + kMargin, buffer_.data() + kMargin + bytes_); }

  std::vector<double> First(size_t bytes) const {
    const size_t count = bytes / SizeOf(type_);
    if (type_ == ElementType::kFloat32) return {data<float>(), data<float>() + count};
    return {data<int64_t>(), data<int64_t>() + count};
  }

  bool HasItsMargins() const {
    const unsigned char* const before = buffer_.data();
    const unsigned char* const after = before + kMargin + bytes_;
    return std::count(before, before + kMargin, kPoison) == kMargin &&
           std::count(after, after + kMargin, kPoison) == kMargin;
  }

 private:
  static constexpr int64_t kMargin = 4096;
  static constexpr unsigned char kPoison = 0x5a;

  template <typename T>
  volatile T* data() const {
    return reinterpret_cast<volatile T*>(buffer_.data() + kMargin);
  }

  ElementType type_;
  size_t bytes_;
  api::Buffer buffer_;
  std::vector<unsigned char> kept_;
};

class SteeredRun {
 public:
  SteeredRun(const Client& client, const SteeredModel& model, const std::string& device)
      : model_(model), output_(client, model.output_type, SteeredModel::kOutputRoom) {
    Dice dice(1);
    std::vector<Region> regions;
    for (const SteeredModel::Input& input : model.inputs) {
      Margined& tensor =
          inputs_.emplace_back(client, input.type, ByteSize(input.type, input.shape));
      for (int64_t at = 0; at < tensor.count(); ++at) SetValid(regions.size(), at, dice);
      tensor.Keep();
      regions.push_back(tensor.region({input.shape.begin(), input.shape.end()}));
    }
    binding_ = Load(client, model.Bytes(), {.device = device}).Bind(regions, {output_.region()});
  }

  // The answer for inputs that are always the same, and that nobody changes.
  std::vector<double> RunInPeace() const {
    for (const Margined& input : inputs_) input.Restore();
    binding_.Run();
    return output_.First(binding_.output_size(0));
  }

  // Returns after that many writes during runs, and once that many such runs have succeeded.
  void RunInTurmoil(Dice& dice, int runs, int64_t writes, bool on_the_output) const {
    const Scribbler scribbler(dice, [&](Dice& own) { Scribble(own, on_the_output); });
    for (int refusals = 0; (runs > 0 || writes > 0) && !::testing::Test::HasFailure();) {
      const int64_t before = scribbler.writes();
      const bool succeeded = Run();
      writes -= scribbler.writes() - before;
      ASSERT_TRUE(output_.HasItsMargins());
      refusals = succeeded ? 0 : refusals + 1;
      ASSERT_LT(refusals, 100'000) << "no run gets past its checks";
      if (succeeded && scribbler.writes() > before) --runs;
      if (!succeeded || on_the_output) continue;
      for (const double value : output_.First(binding_.output_size(0))) {
        if (value < 0 || value > model_.largest_result) FAIL() << "a result is " << value;
      }
    }
  }

 private:
  void SetValid(size_t index, int64_t at, Dice& dice) const {
    const SteeredModel::Input& input = model_.inputs[index];
    inputs_[index].Set(at, static_cast<double>(dice.Between(input.low, input.high)));
  }

  // A wild value does not stay, or every run would be refused at its first check.
  void Scribble(Dice& dice, bool on_the_output) const {
    const double wild = dice.Pick<double>({-1e30, -1, 0, 1e12, 1e30, NAN, INFINITY});
    if (on_the_output) output_.Set(dice.Between(0, 255), wild);
    const size_t index = dice.Between(0, std::ssize(inputs_) - 1);
    if (model_.inputs[index].low == model_.inputs[index].high) return;
    if (dice.OneIn(32)) return dice.OneIn(3) ? inputs_[index].Clear() : inputs_[index].Restore();
    const int64_t at = dice.Between(0, inputs_[index].count() - 1);
    if (dice.OneIn(4)) inputs_[index].Set(at, wild);
    SetValid(index, at, dice);
  }

  bool Run() const try {
    binding_.Run();
    return true;
  } catch (const Error& error) {
    EXPECT_THAT(error.code(), ::testing::AnyOf(NNMUX_INVALID_ARGUMENT, NNMUX_OUTPUT_TOO_SMALL,
                                               NNMUX_RESOURCE_EXHAUSTED))
        << error.what();
    return false;
  }

  const SteeredModel& model_;
  std::vector<Margined> inputs_;
  const Margined output_;
  api::Binding binding_{nullptr};
};

void ScribbleOnTensors(const std::string& socket, Dice& dice, const SteeredModel& model,
                       int64_t writes, const std::string& device = "cpu") {
  constexpr int kFewestRuns = 100;
  SCOPED_TRACE(model.name);
  const Client client(socket, {.never_reconnect = true});
  const SteeredRun run(client, model, device);
  const std::vector<double> answer = run.RunInPeace();
  run.RunInTurmoil(dice, kFewestRuns, writes, /*on_the_output=*/false);
  run.RunInTurmoil(dice, kFewestRuns / 10, 0, /*on_the_output=*/true);
  // The plans that were made meanwhile are shared with other clients.
  EXPECT_EQ(run.RunInPeace(), answer);
}

void ScribbleOnEntry(ring::Layout& layout, uint64_t position, Handle binding, Dice& dice) {
  ring::Entry& entry = layout.entries[position % ring::kSlots];
  ring::Record& record = layout.records[dice.Between(0, 1)];
  const auto wild = dice.Pick<uint64_t>({ring::kSlots, 1 << 15, INT64_MAX, UINT64_MAX});
  // Some wild values end the session if the daemon sees them, so they do not stay.
  const auto flicker = [&](auto& field, int64_t most_valid) {
    field = wild;
    field = dice.Between(0, most_valid);
  };
  switch (dice.Between(0, 9)) {
    case 0:
      return flicker(entry.slot, 1);
    case 1:
      return flicker(entry.flags, dice.OneIn(8) ? 7 : 1);
    case 2:
      return flicker(entry.deadline_ns, 1'000'000);
    case 3:
      return flicker(entry.sequence, 1);
    case 4:
      return flicker(entry.after_slot, 1);
    case 5:
      return flicker(entry.after_sequence, 1);
    case 6:
      return flicker(record.state, ring::kSleeping);
    case 7:
      return flicker(layout.header.polling, 0);
    case 8:
      entry.binding = dice.OneIn(8) ? wild : binding;
      return;
    default:
      entry.lap = entry.lap.exchange(dice.OneIn(100) ? wild : entry.lap.load());
  }
}

struct RingSession {
  int64_t writes;
  bool has_run;
};

// One session, until it is ended or has had its runs.
RingSession ScribbleOnRing(Site& site, Dice& dice) {
  constexpr uint64_t kRuns = 200;
  RawClient raw(site.socket());
  const Handle binding = raw.BindCounter(3);
  const UniqueFd gate = raw.Open(Kind::kOpenGate, binding);
  std::atomic<uint64_t> position = 0;
  const Scribbler scribbler(
      dice, [&](Dice& own) { ScribbleOnEntry(raw.layout(), position, binding, own); });
  for (uint64_t run = 0; run < kRuns && !raw.IsDropped(0ms); ++run) {
    position = run;
    raw.ring->Push({binding});
    std::this_thread::sleep_for(50us);
  }
  EXPECT_THAT(raw.total(), ::testing::AnyOf(0, 3));
  if (raw.IsDropped(0ms)) {
    EXPECT_THAT(raw.ring->Farewell(), HasSubstr("the ring is damaged"));
  }
  return {scribbler.writes(), raw.total() == 3};
}

const SoakFault kOnTensors("scribbling on tensors", [](Site& site, Dice& dice) {
  const std::vector<SteeredModel>& models = SteeredModels();
  ScribbleOnTensors(site.socket(), dice, models[dice.Between(0, std::ssize(models) - 1)], 10'000);
});
const SoakFault kOnTheRing("scribbling on the ring",
                           [](Site& site, Dice& dice) { ScribbleOnRing(site, dice); });

TEST(Scribbling, OnTensorsGivesAnErrorOrAResultInBounds) {
  Dice dice = SeededDice();
  Site site;
  const int64_t writes_each = Count(10'000, 10'000'000) / std::ssize(SteeredModels()) + 1;
  for (const SteeredModel& model : SteeredModels()) {
    ScribbleOnTensors(site.socket(), dice, model, writes_each);
    ASSERT_TRUE(site.Recovers()) << model.name;
  }
}

// A worker maps the client's buffers too. Its crash would be an error that Run() does not allow.
TEST(Scribbling, OnTensorsCrashesNoWorker) {
  Dice dice = SeededDice();
  Site site({.config = "workers.idle_timeout = \"200ms\""});
  // The daemon may keep a thread for a device from its first use on.
  ScribbleOnTensors(site.socket(), dice, SteeredModels().front(), 0, "cpu-worker");
  site.AwaitNoWorkers();
  site.TakeBaseline();
  for (const SteeredModel& model : SteeredModels()) {
    ScribbleOnTensors(site.socket(), dice, model, 0, "cpu-worker");
    if (HasFailure()) return;
  }
  site.AwaitNoWorkers();
}

TEST(Scribbling, OnTheRingAffectsOnlyItsOwnClient) {
  constexpr int kFewestSessions = 50;
  Dice dice = SeededDice();
  Site site;
  int64_t writes = 0;
  bool any_has_run = false;
  for (int sessions = 0; sessions < kFewestSessions || writes < Count(10'000, 10'000'000);
       ++sessions) {
    const RingSession session = ScribbleOnRing(site, dice);
    writes += session.writes;
    any_has_run |= session.has_run;
    ASSERT_TRUE(site.Recovers());
  }
  EXPECT_TRUE(any_has_run);
}

}  // namespace
}  // namespace nnmux::testing
