#include "graph/ops/frame.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>

#include "graph/ops/strided_port.h"
#include "tests/reference/frame.h"
#include "tests/support/dice.h"
#include "tests/support/run_graph.h"

namespace nnmux::testing {
namespace {

using enum ElementType;

Rectangle RandomPart(Dice& dice, int64_t width, int64_t height) {
  if (dice.OneIn(2)) return {0, 0, width, height};
  Rectangle part = {dice.Between(0, width - 1), dice.Between(0, height - 1)};
  part.width = dice.Between(1, width - part.x);
  part.height = dice.Between(1, height - part.y);
  return part;
}

// Widths reach below one window and past one run.
FrameConversion RandomFrame(Dice& dice) {
  const auto some_width = [&] { return dice.Between(1, dice.Pick({6, 40, 150, 150, 1500})); };
  FrameConversion frame = {.format = static_cast<PixelFormat>(dice.Between(1, 10)),
                           .width = some_width(),
                           .height = dice.Between(1, 9),
                           .matrix = static_cast<ColorMatrix>(dice.Between(0, 2)),
                           .full_range = dice.OneIn(2),
                           .type = dice.Pick({kFloat32, kFloat32, kUint8, kInt8}),
                           .bgr = dice.OneIn(2)};
  const bool apart = dice.OneIn(3);
  int64_t end = 0;
  for (const PlaneLayout& plane : frame.layout().planes) {
    const int64_t stride = plane.RowBytes(frame.width) + dice.Pick({0, 0, 1, 37});
    const int64_t offset = (apart ? 0 : end) + dice.Pick({0, 0, 3});
    frame.planes.push_back({apart ? std::ssize(frame.planes) : 0, offset, stride});
    end = offset + stride * plane.Rows(frame.height);
  }
  const int64_t channels = dice.Pick({1, 3, 3, 4});
  const int64_t width = some_width();
  const int64_t height = dice.Between(1, 7);
  frame.picture = dice.OneIn(2) ? PictureShape{{1, height, width, channels}, true}
                                : PictureShape{{1, channels, height, width}, false};
  frame.source = RandomPart(dice, frame.width, frame.height);
  frame.target = RandomPart(dice, width, height);
  for (int channel = 0; channel < kMostComponents; ++channel) {
    frame.gain[channel] = dice.Pick({1.f, 0.37f, -1.5f});
    frame.bias[channel] = dice.Pick({0.f, -128.f, 20.3f});
    frame.pad[channel] = static_cast<float>(dice.Between(0, 255));
  }
  return frame;
}

// Each ends at its last sample.
Tensors RandomInputs(Dice& dice, const FrameConversion& frame) {
  Tensors inputs;
  for (int64_t input = 0; input <= frame.planes.back().input; ++input) {
    inputs.push_back(RandomTensor(dice.engine, kUint8, {frame.InputBytes(input)}, 0, 255));
  }
  return inputs;
}

absl::StatusOr<Tensors> Convert(const FrameConversion& frame, const Tensors& inputs,
                                const RunOptions& options = {}) {
  return RunBuilt([&](Builder& builder,
                      const Values& values) { return Values{AddFrame(builder, values, frame)}; },
                  inputs, options);
}

void ExpectReference(const FrameConversion& frame, const Tensors& inputs) {
  const Tensor expected = reference::ConvertFrame(frame, inputs);
  double low = -HUGE_VAL;
  double high = HUGE_VAL;
  if (frame.type == kUint8 || frame.type == kUint16) low = 0;
  if (frame.type == kInt8) low = -128;
  if (SizeOf(frame.type) == 1) high = low + 255;
  const double rounding = IsInteger(frame.type) ? 0.5 : frame.type == kFloat16 ? 0.125 : 0;
  ForEachSimdTarget([&] {
    const absl::StatusOr<Tensors> outputs = Convert(frame, inputs);
    ASSERT_TRUE(outputs.ok()) << outputs.status();
    const Tensor& actual = outputs->front();
    ASSERT_EQ(actual.type(), frame.type);
    ASSERT_EQ(actual.shape(), expected.shape());
    for (int64_t index = 0; index < actual.count(); ++index) {
      ASSERT_NEAR(actual.DoubleAt(index), std::clamp(expected.DoubleAt(index), low, high),
                  rounding + 1e-3)
          << "element " << index << " of " << frame.layout().name;
    }
  });
}

TEST(Frame, MatchesTheReference) {
  for (uint32_t seed = 0; seed < 600 && !HasFailure(); ++seed) {
    SCOPED_TRACE(seed);
    Dice dice(seed);
    const FrameConversion frame = RandomFrame(dice);
    ExpectReference(frame, RandomInputs(dice, frame));
  }
}

TEST(Frame, CastsToOtherTypes) {
  Dice dice(1);
  for (const ElementType type : {kFloat16, kFloat64, kUint16, kInt32, kInt64}) {
    FrameConversion frame = RandomFrame(dice);
    frame.type = type;
    ExpectReference(frame, RandomInputs(dice, frame));
  }
}

TEST(Frame, IsOneStepOfManyTasksOnTheCallersMemory) {
  const FrameConversion frame = {.format = PixelFormat::kNv12,
                                 .width = 1920,
                                 .height = 1080,
                                 .planes = {{0, 0, 2304}, {0, int64_t{2304} * 1088, 2304}},
                                 .source = {0, 0, 1920, 1080},
                                 .target = {0, 140, 640, 360},
                                 .picture = {{1, 3, 640, 640}}};
  Dice dice(2);
  std::vector<StepReport> steps;
  ASSERT_TRUE(Convert(frame, RandomInputs(dice, frame), {.profile = &steps}).ok());
  ASSERT_EQ(steps.size(), 1);
  EXPECT_EQ(steps[0].op, kFrame);
  EXPECT_GE(steps[0].tasks, 8);
}

TEST(Frame, RefusesAnInputThatIsOneByteShort) {
  Dice dice(3);
  for (int round = 0; round < 30; ++round) {
    const FrameConversion frame = RandomFrame(dice);
    Tensors inputs = RandomInputs(dice, frame);
    Tensor& cut = inputs[dice.Between(0, std::ssize(inputs) - 1)];
    cut = RandomTensor(dice.engine, kUint8, {cut.count() - 1}, 0, 255);
    EXPECT_TRUE(absl::IsInvalidArgument(Convert(frame, inputs).status()));
  }
}

TEST(StridedPort, PlacesEachElement) {
  for (uint32_t seed = 0; seed < 100; ++seed) {
    SCOPED_TRACE(seed);
    Dice dice(seed);
    Shape shape(dice.Between(1, 4));
    for (int64_t& extent : shape) extent = dice.Between(1, dice.Pick({3, 20}));
    Ints order;
    for (int64_t axis = std::ssize(shape); axis-- > 0;) order.push_back(axis);
    if (dice.OneIn(2)) std::shuffle(order.begin(), order.end(), dice.engine);
    Ints strides(shape.size());
    int64_t covered = 1;
    for (const int64_t axis : order) {
      strides[axis] = covered + dice.Pick({0, 0, 1, 5});
      covered = strides[axis] * shape[axis];
    }
    const Tensor strided = RandomTensor(dice.engine, dice.Pick({kUint8, kInt16, kFloat32, kInt64}),
                                        {StridedLength(shape, strides)}, 1, 100);
    const auto gathered = RunBuilt(
        [&](Builder& builder, const Values& values) {
          return Values{AddStridedInput(builder, values[0], shape, strides)};
        },
        {strided});
    ASSERT_TRUE(gathered.ok()) << gathered.status();
    const auto spread = RunBuilt(
        [&](Builder& builder, const Values& values) {
          return Values{AddStridedOutput(builder, values[0], strides)};
        },
        *gathered);
    ASSERT_TRUE(spread.ok()) << spread.status();
    for (int64_t index = 0; index < ElementCount(shape); ++index) {
      int64_t place = 0;
      for (int64_t rest = index, axis = std::ssize(shape); axis-- > 0; rest /= shape[axis]) {
        place += rest % shape[axis] * strides[axis];
      }
      ASSERT_EQ(gathered->front().DoubleAt(index), strided.DoubleAt(place));
      ASSERT_EQ(spread->front().DoubleAt(place), strided.DoubleAt(place));
    }
  }
}

TEST(StridedPort, TellsStridesThatOverlap) {
  EXPECT_TRUE(KeepsElementsApart({2, 3}, {3, 1}));
  EXPECT_TRUE(KeepsElementsApart({2, 1, 3}, {1, 0, 2}));
  EXPECT_FALSE(KeepsElementsApart({2, 3}, {2, 1}));
  EXPECT_FALSE(KeepsElementsApart({2, 2}, {1, 1}));
  EXPECT_FALSE(KeepsElementsApart({2}, {0}));
}

}  // namespace
}  // namespace nnmux::testing
