#include <gtest/gtest.h>

#include "tests/reference/dense.h"
#include "tests/support/dice.h"
#include "tests/support/run_node.h"

namespace nnmux::testing {
namespace {

using enum ElementType;

Tensor Zeros(Shape shape) { return *Tensor::Allocate(kFloat32, std::move(shape)); }

// Runs on every target, with the weights as constants and as inputs.
void Check(Dice& dice, const std::string& op, const Shape& input_shape, const Shape& weights_shape,
           const Attributes& attributes) {
  SCOPED_TRACE(Cat(op, " of ", ToString(input_shape), " by ", ToString(weights_shape), ", pads ",
                   ToString(attributes.IntList("pads")), ", strides ",
                   ToString(attributes.IntList("strides"))));
  const Tensor input = RandomTensor(dice.engine, kFloat32, input_shape);
  const Tensor weights = RandomTensor(dice.engine, kFloat32, weights_shape);
  const int64_t channels =
      op == "Conv" ? weights_shape[0] : weights_shape[1] * attributes.Int("group", 1);
  std::optional<Tensor> bias;
  if (!dice.OneIn(3)) bias = RandomTensor(dice.engine, kFloat32, {channels});
  const Tensor expected =
      (op == "Conv" ? reference::Conv : reference::ConvTranspose)(input, weights, bias, attributes);
  const RunOptions options{.threads = static_cast<int>(dice.Between(1, 3))};
  ForEachSimdTarget([&] {
    for (const InputSet constants : {InputSet{1, 2}, InputSet{}}) {
      EXPECT_TRUE(Gives(RunNode({op, attributes}, {input, weights, bias}, 1, constants, options),
                        {expected}, 1e-5, 1e-6));
    }
  });
}

// Appends the spatial extents to both shapes. Some windows cover only padding.
Attributes RandomWindow(Dice& dice, bool transposed, Shape& input, Shape& weights) {
  const int64_t axes = dice.Pick({1, 2, 2, 3});
  Ints strides;
  Ints dilations;
  Ints extra;
  Ints pads(2 * axes);
  for (int64_t axis = 0; axis < axes; ++axis) {
    weights.push_back(dice.Between(1, axes == 3 ? 3 : 5));
    strides.push_back(dice.Pick({1, 1, 2, 3}));
    dilations.push_back(dice.Pick({1, 1, 2, 3}));
    extra.push_back(dice.Between(0, strides[axis] - 1));
    pads[axis] = dice.Between(0, 2);
    pads[axes + axis] = dice.Between(0, 2);
    const int64_t reach =
        (weights.back() - 1) * dilations[axis] + 1 - pads[axis] - pads[axes + axis];
    input.push_back(std::max<int64_t>(transposed ? 2 - reach : reach, 1) +
                    dice.Between(0, 40 / axes / axes / (transposed ? 3 : 1)));
  }
  Attributes attributes{{"strides", strides}, {"dilations", dilations}, {"pads", pads}};
  if (transposed) attributes.Set("output_padding", extra);
  return attributes;
}

void CheckRandomGeometry(const std::string& op, uint32_t seed) {
  Dice dice(seed);
  const bool transposed = op == "ConvTranspose";
  const int64_t groups = dice.Pick({1, 1, 1, 2, 3, 20, 70});
  const int64_t inputs = groups > 3 ? 1 : dice.Pick({1, 2, 3, 4, 5, 16, 19});
  const int64_t outputs = groups > 3 ? dice.Pick({1, 1, 2}) : dice.Pick({1, 3, 8, 17, 24, 40, 70});
  Shape input = {dice.Between(1, 2), groups * inputs};
  Shape weights = transposed ? Shape{groups * inputs, outputs} : Shape{groups * outputs, inputs};
  Attributes attributes = RandomWindow(dice, transposed, input, weights);
  attributes.Set("group", groups);
  Check(dice, op, input, weights, attributes);
}

TEST(ConvTest, RandomGeometryMatchesReference) {
  for (uint32_t seed = 0; seed < 150; ++seed) CheckRandomGeometry("Conv", seed);
}

TEST(ConvTest, TransposedRandomGeometryMatchesReference) {
  for (uint32_t seed = 0; seed < 80; ++seed) CheckRandomGeometry("ConvTranspose", seed);
}

Ints RandomPads(Dice& dice, size_t count, int64_t most) {
  Ints pads(count);
  for (int64_t& pad : pads) pad = dice.Between(0, most);
  return pads;
}

TEST(ConvTest, PointwiseMatchesReference) {
  Dice dice(1);
  for (const int64_t outputs : {1, 8, 11, 16, 21, 24, 40, 48, 65, 130}) {
    Check(dice, "Conv", {2, 24, 9, 13}, {outputs, 24, 1, 1}, {});
    Check(dice, "Conv", {1, 12, 5, 3}, {outputs * 3, 4, 1, 1}, {{"group", 3}});
  }
}

TEST(ConvTest, DepthwiseMatchesReferenceAroundEachVectorWidth) {
  Dice dice(2);
  for (const int64_t kernel : {3, 5, 7}) {
    for (const int64_t stride : {1, 2}) {
      for (const int64_t channels : {2, 4, 7, 8, 9, 15, 16, 24, 25, 32, 48, 67}) {
        Check(dice, "Conv",
              {dice.Between(1, 3), channels, dice.Between(kernel, 20), dice.Between(kernel, 20)},
              {channels, 1, kernel, kernel},
              {{"group", channels},
               {"strides", Ints{stride, stride}},
               {"pads", RandomPads(dice, 4, kernel)}});
      }
    }
  }
}

TEST(ConvTest, DilatedDepthwiseMatchesReference) {
  Dice dice(8);
  for (int round = 0; round < 20; ++round) {
    const int64_t channels = dice.Pick({5, 16, 40});
    const int64_t kernel = dice.Pick({3, 5});
    const int64_t dilation = dice.Between(2, 4);
    const int64_t span = (kernel - 1) * dilation + 1;
    Check(dice, "Conv", {1, channels, span + dice.Between(0, 4), span + dice.Between(0, 30)},
          {channels, 1, kernel, kernel},
          {{"group", channels},
           {"dilations", Ints(2, dilation)},
           {"pads", RandomPads(dice, 4, span)}});
  }
}

TEST(ConvTest, NarrowGroupsMatchReference) {
  Dice dice(9);
  for (const int64_t width : {2, 3, 4, 8}) {
    for (const int64_t groups : {2, 3, 7, 12}) {
      Check(dice, "Conv",
            {dice.Between(1, 2), groups * width, dice.Between(3, 10), dice.Between(3, 18)},
            {groups * width, width, 3, 3},
            {{"group", groups},
             {"strides", Ints(2, dice.Between(1, 2))},
             {"pads", RandomPads(dice, 4, 3)}});
    }
  }
  Check(dice, "Conv", {1, 16, 0, 5}, {16, 2, 3, 3}, {{"pads", Ints(4, 2)}, {"group", 8}});
}

TEST(ConvTest, WindowsMostlyInThePaddingMatchReference) {
  Dice dice(10);
  for (int round = 0; round < 20; ++round) {
    const int64_t channels = dice.Pick({16, 37});
    const int64_t dilation = dice.Between(5, 12);
    // With more padding, some windows miss the image altogether.
    Check(dice, "Conv", {dice.Between(1, 2), channels, dice.Between(1, 12), dice.Between(1, 12)},
          {dice.Pick({3, 32, 70}), channels, 3, 3},
          {{"dilations", Ints(2, dilation)},
           {"strides", Ints(2, dice.Pick({1, 1, 2}))},
           {"pads", Ints(4, dilation + dice.Pick({0, 0, 3}))}});
  }
}

TEST(ConvTest, TransposedLongLinesMatchReference) {
  Dice dice(11);
  Check(dice, "ConvTranspose", {2, 3, 150}, {3, 40, 16},
        {{"strides", Ints{8}}, {"pads", Ints{4, 4}}});
  Check(dice, "ConvTranspose", {1, 2, 3, 600}, {2, 1, 9, 9},
        {{"strides", Ints{2, 2}}, {"pads", Ints(4, 4)}});
  Check(dice, "ConvTranspose", {1, 2, 3, 90}, {2, 33, 2, 2}, {{"strides", Ints{2, 3}}});
}

TEST(ConvTest, TransposedWithoutOverlapsMatchesReference) {
  Dice dice(12);
  for (int round = 0; round < 16; ++round) {
    const Ints kernel = {dice.Between(1, 3), dice.Between(1, 4)};
    const int64_t inputs = dice.Pick({1, 3, 20, 40});
    Check(dice, "ConvTranspose",
          {dice.Between(0, 2), inputs, dice.Between(1, 4), dice.Pick({1, 7, 30})},
          {inputs, dice.Pick({1, 5, 33}), kernel[0], kernel[1]}, {{"strides", kernel}});
  }
}

TEST(ConvTest, FirstLayersMatchReference) {
  Dice dice(7);
  for (int round = 0; round < 60; ++round) {
    const int64_t inputs = dice.Pick({1, 3});
    const Ints kernel = {dice.Pick({1, 2, 3, 3, 7}), dice.Pick({1, 2, 3, 3, 7})};
    // The widest are cut into columns.
    const int64_t width = round % 10 == 0 ? dice.Between(520, 600) : dice.Between(30, 70);
    Check(dice, "Conv", {dice.Between(1, 2), inputs, kernel[0] + dice.Between(0, 6), width},
          {dice.Pick({1, 5, 8, 16, 24, 29, 40}), inputs, kernel[0], kernel[1]},
          {{"strides", Ints{dice.Between(1, 2), dice.Between(1, 2)}},
           {"pads", RandomPads(dice, 4, round % 7 == 0 ? 20 : 3)}});
  }
}

TEST(ConvTest, WinogradMatchesReference) {
  Dice dice(3);
  for (const Ints& kernel : {Ints{3, 3}, Ints{5}, Ints{5, 1}, Ints{1, 5}}) {
    for (int round = 0; round < 12; ++round) {
      Shape input = {dice.Between(1, 2), dice.Pick({8, 13, 16, 40})};
      Shape weights = {dice.Pick({2, 8, 19, 32, 70}), input[1]};
      Ints dilations;
      for (const int64_t extent : kernel) {
        weights.push_back(extent);
        dilations.push_back(dice.Pick({1, 1, 2}));
        input.push_back(dice.Between(extent * dilations.back(), 22));
      }
      Check(dice, "Conv", input, weights,
            {{"pads", RandomPads(dice, 2 * kernel.size(), 3)}, {"dilations", dilations}});
    }
  }
}

TEST(ConvTest, StridedWinogradMatchesReference) {
  Dice dice(12);
  for (int round = 0; round < 10; ++round) {
    const int64_t channels = dice.Pick({32, 37});
    Check(dice, "Conv", {dice.Between(1, 2), channels, dice.Between(12, 30), dice.Between(12, 30)},
          {dice.Pick({32, 43, 80}), channels, 3, 3},
          {{"strides", Ints{2, 2}}, {"pads", RandomPads(dice, 4, 3)}});
  }
}

TEST(ConvTest, LongLinesMatchReference) {
  Dice dice(21);
  for (int round = 0; round < 36; ++round) {
    const int64_t kernel = 3 + round % 3 * 2;
    const int64_t dilation = dice.Pick({1, 1, 2, 3, 12});
    const int64_t channels = dice.Pick({8, 19, 32});
    // The shortest are left to the direct method.
    const int64_t length = (kernel - 1) * dilation + dice.Pick({1, 50, 97, 300});
    Check(dice, "Conv", {dice.Between(1, 2), channels, length},
          {dice.Pick({1, 16, 37, 70}), channels, kernel},
          {{"pads", RandomPads(dice, 2, kernel * dilation)}, {"dilations", Ints{dilation}}});
  }
}

TEST(ConvTest, UpsamplingLinesMatchReference) {
  Dice dice(22);
  for (int round = 0; round < 16; ++round) {
    const int64_t stride = dice.Pick({1, 2, 3, 8});
    const int64_t before = dice.Between(0, stride);
    const int64_t after = dice.Between(stride - before, stride);
    Check(dice, "ConvTranspose", {dice.Between(0, 2), 9, dice.Pick({1, 5, 70})},
          {9, dice.Pick({1, 6}), stride + before + after},
          {{"strides", Ints{stride}}, {"pads", Ints{before, after}}});
  }
}

// These take the paths for weights that outgrow the cache.
TEST(ConvTest, LargeLayersMatchReference) {
  Dice dice(4);
  const Attributes same{{"pads", Ints{1, 1, 1, 1}}};
  Check(dice, "Conv", {2, 72, 33, 30}, {80, 72, 3, 3}, same);
  Check(dice, "Conv", {1, 260, 7, 7}, {270, 260, 3, 3}, same);
  Check(dice, "Conv", {1, 130, 14, 14}, {140, 130, 3, 3},
        {{"pads", Ints{1, 1, 1, 1}}, {"strides", Ints{2, 2}}});
  Check(dice, "Conv", {1, 150, 61}, {170, 150, 5}, {});
  Check(dice, "Conv", {1, 270, 21}, {250, 270, 3}, {{"pads", Ints{1, 1}}});
}

TEST(ConvTest, EmptyTensorsWork) {
  Dice dice(5);
  Check(dice, "Conv", {0, 3, 5, 5}, {4, 3, 3, 3}, {});
  Check(dice, "Conv", {1, 0, 5, 5}, {4, 0, 3, 3}, {});
  Check(dice, "Conv", {1, 3, 5, 5}, {0, 3, 3, 3}, {});
  const Ints pads = {2, 2, 2, 2};
  Check(dice, "Conv", {1, 16, 0, 5}, {16, 16, 3, 3}, {{"pads", pads}});
  Check(dice, "Conv", {1, 16, 5, 0}, {16, 1, 3, 3}, {{"pads", pads}, {"group", 16}});
  Check(dice, "ConvTranspose", {1, 0, 3}, {0, 2, 3}, {});
}

TEST(ConvTest, HugePaddingAndStridesCostNothing) {
  Dice dice(6);
  constexpr int64_t kHuge = int64_t{1} << 28;
  const Attributes attributes{{"pads", Ints(4, kHuge)}, {"strides", Ints(2, kHuge)}};
  Check(dice, "Conv", {1, 3, 4, 4}, {5, 3, 2, 2}, attributes);
  Check(dice, "Conv", {1, 8, 4, 4}, {8, 1, 3, 3},
        {{"pads", Ints(4, kHuge)}, {"dilations", Ints(2, kHuge)}, {"group", 8}});
}

TEST(ConvTest, AHugeWindowOverNoChannelsCostsNothing) {
  const Shape empty = {1, 0, 1 << 15, 1 << 15};
  const Tensor bias = Tensor::Vector<float>({3});
  EXPECT_TRUE(
      Gives(RunNode({"Conv"}, {Zeros(empty), Zeros(empty), bias}), {bias.Reshaped({1, 1, 1, 1})}));
}

TEST(ConvTest, AutomaticPaddingOfTransposedFavoursTheNamedSide) {
  const Tensor input = Tensor::Of<float>({1, 1, 2}, {1, 10});
  const Tensor weights = Tensor::Of<float>({1, 1, 3}, {1, 2, 3});
  const auto run = [&](const char* mode) {
    return RunNode({"ConvTranspose", {{"auto_pad", mode}, {"strides", Ints{2}}}}, {input, weights});
  };
  EXPECT_TRUE(Gives(run("SAME_UPPER"), {Tensor::Of<float>({1, 1, 4}, {1, 2, 13, 20})}));
  EXPECT_TRUE(Gives(run("SAME_LOWER"), {Tensor::Of<float>({1, 1, 4}, {2, 13, 20, 30})}));
}

TEST(ConvTest, RefusesWhatDoesNotFit) {
  const auto run = [](const char* op, Shape weights, const Attributes& attributes, int64_t biases) {
    return RunNode({op, attributes},
                   {Zeros({1, 4, 5, 5}), Zeros(std::move(weights)), Zeros({biases})}, 1, {1, 2});
  };
  EXPECT_TRUE(IsRefused(run("Conv", {2, 3, 3, 3}, {}, 2), "has 4 channels, expected 3"));
  EXPECT_TRUE(IsRefused(run("Conv", {2, 4, 3, 3}, {{"group", 0}}, 2), "'group' is 0"));
  EXPECT_TRUE(IsRefused(run("Conv", {3, 2, 3, 3}, {{"group", 2}}, 3), "'group' is 2"));
  EXPECT_TRUE(IsRefused(run("Conv", {2, 4, 3, 3}, {}, 3), "expected [2]"));
  EXPECT_TRUE(IsRefused(run("Conv", {2, 4, 7, 3}, {}, 2), "does not fit"));
  EXPECT_TRUE(IsRefused(run("Conv", {2, 4, 0, 3}, {}, 2), "out of range"));
  EXPECT_TRUE(IsRefused(run("Conv", {2, 4}, {}, 2), "rank 3 or more"));
  EXPECT_FALSE(run("Conv", {4, 1, 3, 3}, {{"group", 2}}, 4).ok());
  EXPECT_FALSE(run("Conv", {2, 4, 3}, {}, 2).ok());
  EXPECT_TRUE(
      IsRefused(run("ConvTranspose", {4, 2, 3, 3}, {{"pads", Ints(4, 9)}}, 2), "'pads' removes"));
  EXPECT_TRUE(IsRefused(run("ConvTranspose", {4, 2, 3, 3}, {{"output_shape", Ints{-1, 3}}}, 2),
                        "'output_shape'"));
  EXPECT_TRUE(IsRefused(run("ConvTranspose", {4, 2, 3, 3}, {{"kernel_shape", Ints{9, 1}}}, 2),
                        "'kernel_shape'"));
  EXPECT_TRUE(IsRefused(run("ConvTranspose", {4, 2, 3, 3}, {{"strides", Ints(2, 1 << 30)}}, 2),
                        "over the limit"));
}

}  // namespace
}  // namespace nnmux::testing
