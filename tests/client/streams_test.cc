// Streams: order, bounded queues, dropped frames, state and periods.
#include <cmath>

#include "tests/daemon/visited_fixture.h"
#include "tests/support/onnx_text.h"

namespace nnmux::testing {
namespace {

using namespace std::chrono_literals;

constexpr ElementType kFloat = ElementType::kFloat32;
constexpr ElementType kInt64 = ElementType::kInt64;
constexpr int64_t kNotADigit = 10;

// Appends `digit` to `before`, in decimal, giving `after` and a copy of it, `number`. It also loops
// `trips` times. The state's ports come first, so that the client's are not at their usual places.
std::string DigitsModel() {
  const std::string body = OnnxInput("trip", kInt64, "") + OnnxInput("go", ElementType::kBool, "") +
                           OnnxInput("carried", kFloat) + OnnxNode("Identity", {"go"}, {"go_on"}) +
                           OnnxNode("Abs", {"carried"}, {"same"}) + OnnxOutput("go_on") +
                           OnnxOutput("same");
  return OnnxModel(
      OnnxInput("before", kFloat, "n") + OnnxInput("digit", kInt64, "") +
      OnnxInput("trips", kInt64, "") +
      OnnxInitializer("digits", Tensor::Vector<float>({0, 1, 2, 3, 4, 5, 6, 7, 8, 9})) +
      OnnxInitializer("ten", Tensor::Scalar(10.0f)) +
      OnnxNode("Gather", {"digits", "digit"}, {"last"}) +
      OnnxNode("Mul", {"before", "ten"}, {"shifted"}) +
      OnnxNode("Add", {"shifted", "last"}, {"after"}) +
      OnnxNode("Loop", {"trips", "", "after"}, {"number"},
               Cat("attribute { name: 'body' g { ", body, " } }")) +
      OnnxOutput("after", kFloat) + OnnxOutput("number", kFloat));
}

// One of a stream's buffers, with its binding.
struct Frame {
  void Submit(int64_t digit, int64_t trips = 0, std::chrono::nanoseconds deadline = {}) const {
    buffer.data<int64_t>()[0] = digit;
    buffer.data<int64_t>()[1] = trips;
    binding.Submit(deadline);
  }
  nnmux_code Wait() const { return nnmux_wait(binding.get(), 60'000); }
  float number() const { return buffer.data<float>()[4]; }
  float Append(int64_t digit) const {
    Submit(digit);
    binding.Wait();
    return number();
  }

  api::Buffer buffer;
  api::Binding binding;
};

class Streams : public VisitedDaemonTest {
 protected:
  void TearDown() override {
    model_ = {};
    VisitedDaemonTest::TearDown();
  }

  Stream Open(StreamOptions options = {}) const {
    options.feedback = {{"after", "before", {1}}};
    return model_.OpenStream(options);
  }

  Frame Bind(const Stream& stream, int64_t trips = 0) const {
    api::Buffer buffer = visitor_.CreateBuffer(20);
    buffer.data<int64_t>()[1] = trips;
    api::Binding binding = model_.Bind({Region(buffer, 0, 8), Region(buffer, 8, 8)},
                                       {Region(buffer, 16, 4)}, {.stream = &stream});
    return {std::move(buffer), std::move(binding)};
  }

  // Returns once the daemon is computing it.
  void StartEndless(const Frame& frame) {
    const auto before = daemon_.process().CpuTime();
    frame.Submit(9, Counter::kEndless);
    ASSERT_TRUE(Eventually([&] { return daemon_.process().CpuTime() > before + 40ms; }));
  }

  api::Model model_ = Load(visitor_, DigitsModel());
};

TEST_F(Streams, FramesRunInOrderOnOneState) {
  for (const nnmux_priority priority : {NNMUX_REALTIME, NNMUX_NORMAL}) {
    const Stream stream = Open({priority});
    std::vector<Frame> frames;
    frames.reserve(6);
    for (int index = 0; index < 6; ++index) frames.push_back(Bind(stream));
    for (int round = 0; round < 50; ++round) {
      // The earlier frames take longer.
      for (int index = 0; index < 6; ++index) frames[index].Submit(index + 1, 60 - 10 * index);
      for (const Frame& frame : frames) ASSERT_EQ(frame.Wait(), NNMUX_OK);
      ASSERT_EQ(frames[2].number(), 123);
      ASSERT_EQ(frames[5].number(), 123456);
      stream.Reset();
    }
    EXPECT_EQ(stream.stats().frames, 300);
  }
}

TEST_F(Streams, StateIsPrivateAndSharedByEveryWayToRun) {
  const Stream stream = Open();
  const Stream other = Open();
  const int64_t values[] = {2, 0};
  const std::vector<api::TensorView> inputs = {{"", NNMUX_INT64, {}, &values[0], 8},
                                               {"", NNMUX_INT64, {}, &values[1], 8}};
  EXPECT_EQ(Bind(stream).Append(1), 1);
  EXPECT_EQ(Bind(other).Append(7), 7);
  float expected = 1;
  for (const auto call : {&api::Model::Infer, &api::Model::InferInline}) {
    const Result result = (model_.*call)(inputs, {.stream = &stream});
    ASSERT_EQ(result.size(), 1);
    EXPECT_EQ(result[0].name, "number");
    EXPECT_THAT(result[0].ToVector<float>(), ElementsAre(expected = 10 * expected + 2));
  }
  EXPECT_EQ(Bind(other).Append(8), 78);
}

TEST_F(Streams, OnlyARunThatSucceedsChangesTheState) {
  const Stream stream = Open();
  const Frame frame = Bind(stream);
  EXPECT_EQ(frame.Append(1), 1);
  frame.Submit(kNotADigit);
  EXPECT_EQ(frame.Wait(), NNMUX_INVALID_ARGUMENT);
  // These two have written the next state by the time that they are stopped.
  frame.Submit(9, Counter::kEndless, 30ms);
  EXPECT_EQ(frame.Wait(), NNMUX_DEADLINE_MISSED);
  StartEndless(frame);
  frame.binding.Cancel();
  EXPECT_EQ(frame.Wait(), NNMUX_CANCELLED);
  const api::Binding cramped = model_.Bind({Region(frame.buffer, 0, 8), Region(frame.buffer, 0, 8)},
                                           {Region(frame.buffer, 16, 0)}, {.stream = &stream});
  EXPECT_EQ(nnmux_run(cramped.get()), NNMUX_OUTPUT_TOO_SMALL);
  EXPECT_EQ(frame.Append(2), 12);
  EXPECT_EQ(stream.stats().missed, 1);
}

TEST_F(Streams, AFullQueuePushesBack) {
  const Stream stream = Open({.queue_limit = 2});
  const Frame frames[] = {Bind(stream), Bind(stream), Bind(stream), Bind(stream)};
  frames[0].Submit(9, Counter::kEndless);
  for (int index = 1; index < 4; ++index) frames[index].Submit(index);
  EXPECT_TRUE(Fails(NNMUX_RESOURCE_EXHAUSTED, "queue is full", [&] { frames[3].binding.Wait(); }));
  frames[0].binding.Cancel();
  EXPECT_EQ(frames[2].Wait(), NNMUX_OK);
  EXPECT_EQ(frames[2].number(), 12);
}

TEST_F(Streams, FramesBehindAnEndlessOneCanStillBeStopped) {
  const Stream stream = Open();
  const Frame frames[] = {Bind(stream), Bind(stream), Bind(stream)};
  frames[0].Submit(9, Counter::kEndless);
  frames[1].Submit(1);
  for (int round = 0; round < 3; ++round) {
    frames[2].Submit(2, 0, 10ms);
    EXPECT_EQ(frames[2].Wait(), NNMUX_DEADLINE_MISSED);
  }
  frames[1].binding.Cancel();
  EXPECT_EQ(frames[1].Wait(), NNMUX_CANCELLED);
  Bind(stream).Submit(3);  // Unbinding does not wait for its turn.
  EXPECT_FALSE(frames[0].binding.Poll());
}

TEST_F(Streams, TheNewestFrameReplacesThoseThatWait) {
  const Stream stream = Open({.newest_wins = true});
  const Frame frames[] = {Bind(stream), Bind(stream), Bind(stream), Bind(stream)};
  StartEndless(frames[0]);
  for (int index = 1; index < 4; ++index) frames[index].Submit(index);
  EXPECT_EQ(frames[1].Wait(), NNMUX_DROPPED);
  EXPECT_EQ(frames[2].Wait(), NNMUX_DROPPED);
  EXPECT_FALSE(frames[0].binding.Poll());
  frames[0].binding.Cancel();
  EXPECT_EQ(frames[3].Wait(), NNMUX_OK);
  EXPECT_EQ(frames[3].number(), 3);
  EXPECT_EQ(stream.stats().dropped, 2);
  EXPECT_EQ(Status("/tenants/0/drops"), 2);
  EXPECT_EQ(Status("/tenants/0/errors"), 0);
}

TEST_F(Streams, TheNewestFrameReplacesOneThatWaitsForTheDevice) {
  // More than one tenant may have started at once.
  std::vector<Counter> endless;
  for (int count = 0; count < 12; ++count)
    endless.emplace_back(visitor_, Counter::kEndless).binding.Submit();
  const Stream stream = Open({.newest_wins = true});
  const Frame frames[] = {Bind(stream), Bind(stream)};
  frames[0].Submit(1);
  frames[1].Submit(2);
  EXPECT_EQ(frames[0].Wait(), NNMUX_DROPPED);
  endless.clear();
  EXPECT_EQ(frames[1].Wait(), NNMUX_OK);
  EXPECT_EQ(frames[1].number(), 2);
}

TEST_F(Streams, RacingFramesEachEitherCountOrAreDropped) {
  const Stream stream = Open({.newest_wins = true});
  const Frame frames[] = {Bind(stream), Bind(stream), Bind(stream)};
  uint64_t dropped = 0;
  for (int round = 0; round < 300; ++round) {
    for (int index = 0; index < 3; ++index) frames[index].Submit(index + 1, round % 7);
    float expected = 0;
    for (int index = 0; index < 3; ++index) {
      const nnmux_code code = frames[index].Wait();
      if (code == NNMUX_DROPPED && index < 2) {
        ++dropped;
        continue;
      }
      ASSERT_EQ(code, NNMUX_OK);
      ASSERT_EQ(frames[index].number(), expected = 10 * expected + static_cast<float>(index + 1));
    }
    stream.Reset();
  }
  EXPECT_EQ(stream.stats().dropped, dropped);
}

TEST_F(Streams, BadFeedbackIsRefused) {
  const auto is_refused = [&](const std::string& text, const std::vector<Feedback>& feedback) {
    return Fails(NNMUX_INVALID_ARGUMENT, text, [&] { model_.OpenStream({.feedback = feedback}); });
  };
  EXPECT_TRUE(is_refused("no input 'x'", {{"after", "x"}}));
  EXPECT_TRUE(is_refused("no output 'y'", {{"y", "before"}}));
  EXPECT_TRUE(
      is_refused("no input 'before' left", {{"after", "before", {1}}, {"number", "before", {1}}}));
  EXPECT_TRUE(is_refused("is int64", {{"after", "digit"}}));
  EXPECT_TRUE(is_refused("must give its shape", {{"after", "before"}}));
  EXPECT_TRUE(is_refused("expected [n]", {{"after", "before", {1, 1}}}));
  EXPECT_TRUE(Fails(NNMUX_INVALID_ARGUMENT, "period", [&] { Open({.period = -1s}); }));
  EXPECT_TRUE(Fails(NNMUX_RESOURCE_EXHAUSTED, "queue limit", [&] { Open({.queue_limit = 5000}); }));
  const Stream foreign = Load(visitor_, DigitsModel()).OpenStream();
  EXPECT_TRUE(Fails(NNMUX_INVALID_ARGUMENT, "another model", [&] { Bind(foreign); }));
}

TEST_F(Streams, StateMustKeepItsShape) {
  const auto run = [&](const std::string& nodes) {
    const api::Model model =
        Load(visitor_, OnnxModel(OnnxInput("s", kInt64, "1,2") + nodes + OnnxOutput("t")));
    const Stream stream = model.OpenStream({.feedback = {{"t", "s"}}});
    model.InferInline({}, {.stream = &stream});
  };
  EXPECT_TRUE(Fails(NNMUX_INVALID_ARGUMENT, "shape [2,1], but the state",
                    [&] { run(OnnxNode("Transpose", {"s"}, {"t"})); }));
  EXPECT_TRUE(Fails(NNMUX_INVALID_ARGUMENT, "shape [2,0], but the state",
                    [&] { run(OnnxNode("NonZero", {"s"}, {"t"})); }));
}

TEST_F(Streams, HugeStateIsRefused) {
  const Dims gigabytes = {int64_t{1} << 31};
  EXPECT_TRUE(Fails(NNMUX_RESOURCE_EXHAUSTED, "input 'before'", [&] {
    model_.OpenStream({.feedback = {{"after", "before", gigabytes}}});
  }));
}

TEST_F(Streams, APeriodicStreamIsMeasuredWithoutATrace) {
  const Stream stream = Open({NNMUX_REALTIME, 1s});
  EXPECT_EQ(stream.stats().reserved_ns, 0);
  const Frame frames[] = {Bind(stream, 100), Bind(stream)};
  EXPECT_GT(stream.stats().reserved_ns, 0);
  EXPECT_EQ(stream.stats().frames, 0);
  EXPECT_EQ(Status("/clients/1/runs"), 0);
  EXPECT_FALSE(frames[0].binding.output_shape(0));
  EXPECT_EQ(frames[0].Append(4), 4);
  EXPECT_EQ(frames[1].Append(5), 45);
}

TEST_F(Streams, AStreamThatCannotFitIsToldAtOnce) {
  EXPECT_TRUE(Fails(NNMUX_RESOURCE_EXHAUSTED, "a frame takes", [&] {
    Bind(Open({NNMUX_REALTIME, 10us}), 10'000);
  }));
  EXPECT_TRUE(Fails(NNMUX_RESOURCE_EXHAUSTED, "had not finished", [&] {
    Bind(Open({NNMUX_REALTIME, 30ms}), Counter::kEndless);
  }));
}

TEST_F(Streams, NormalWorkCannotKeepAPeriodicStreamOut) {
  std::vector<Counter> endless;
  for (int count = 0; count < 12; ++count)
    endless.emplace_back(Client(daemon_.socket()), Counter::kEndless).binding.Submit();
  for (int count = 0; count < 12; ++count)
    endless.emplace_back(visitor_, Counter::kEndless).binding.Submit();
  EXPECT_EQ(Bind(Open({NNMUX_REALTIME, 200ms})).Append(3), 3);
}

TEST_F(Streams, AdmittedStreamsFillTheDeviceUntilOneCloses) {
  constexpr int64_t kTrips = 2000;
  const Stream probe = Open({NNMUX_REALTIME, 1h});
  Bind(probe, kTrips);
  const std::chrono::nanoseconds period(8 * probe.stats().reserved_ns);
  std::vector<Frame> admitted;
  const auto admit_one = [&] {
    try {
      admitted.push_back(Bind(Open({NNMUX_REALTIME, period}), kTrips));
      return std::string();
    } catch (const Error& error) {
      return std::string(error.what());
    }
  };
  EXPECT_TRUE(
      Eventually([&] { return admit_one().find("other streams have") != std::string::npos; }));
  EXPECT_FALSE(admitted.empty());
  admitted.clear();
  EXPECT_TRUE(Eventually([&] { return admit_one().empty(); }));
}

TEST_F(Streams, APeriodicStreamKeepsToItsShapesAndCountsLateFrames) {
  const api::Model model = Load(visitor_, ReluModel());
  const Stream stream = model.OpenStream({NNMUX_REALTIME, 1s});
  const Floats values = {-1, 2};
  EXPECT_THAT(model.InferInline({api::TensorView::Of(values, {2})}, {.stream = &stream})[0]
                  .ToVector<float>(),
              ElementsAre(0, 2));
  EXPECT_TRUE(Fails(NNMUX_INVALID_ARGUMENT, "admitted with [2]", [&] {
    model.Infer({api::TensorView::Of(Floats{1}, {1})}, {.stream = &stream});
  }));

  const Stream hurried = Open({NNMUX_NORMAL, 1ns});
  const Frame frame = Bind(hurried);
  EXPECT_EQ(frame.Append(1), 1);
  EXPECT_EQ(frame.binding.times().missed, 1);
  EXPECT_EQ(hurried.stats().missed, 1);
}

TEST_F(Streams, SileroKeepsItsStateInTheDaemon) {
  const char* folder = std::getenv("NNMUX_MODELS");
  const std::string path =
      Cat(folder != nullptr ? folder : NNMUX_SHARED_MODELS, "/silero_vad.onnx");
  if (!std::filesystem::exists(path)) GTEST_SKIP() << "needs " << path;
  const api::Model model = visitor_.LoadFile(path);
  const Dims state_shape = {2, 1, 128};
  const Stream stream =
      model.OpenStream({NNMUX_REALTIME, 32ms * 30, false, 0, {{"stateN", "state", state_shape}}});
  const int64_t rate = 16000;
  Floats samples(576);
  for (size_t index = 0; index < samples.size(); ++index)
    samples[index] = std::sin(0.1f * static_cast<float>(index)) / 2;
  const api::TensorView audio = api::TensorView::Of(samples, {1, 576}, "input");
  const api::TensorView sr = {"sr", NNMUX_INT64, {}, &rate, sizeof rate};

  for (int pass = 0; pass < 2; ++pass, stream.Reset()) {
    Floats state(256);
    Floats previous;
    for (int chunk = 0; chunk < 5; ++chunk) {
      const Result by_hand =
          model.Infer({audio, api::TensorView::Of(state, state_shape, "state"), sr});
      state = by_hand[1].ToVector<float>();
      const Floats speech = model.Infer({audio, sr}, {.stream = &stream})[0].ToVector<float>();
      EXPECT_EQ(speech, by_hand[0].ToVector<float>());
      EXPECT_NE(speech, std::exchange(previous, speech));
    }
  }
}

}  // namespace
}  // namespace nnmux::testing
