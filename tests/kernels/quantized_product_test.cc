// Quantised convolutions and matrix products, from each way of writing them to their kernels.
#include <cmath>

#include "tests/reference/quantized.h"
#include "tests/support/quantized_pattern.h"
#include "tests/support/run_node.h"

namespace nnmux::testing {
namespace {

using enum ElementType;

struct Geometry {
  Attributes ConvAttributes() const {
    return {{"group", groups},
            {"strides", window.strides},
            {"dilations", window.dilations},
            {"pads", window.pads}};
  }

  int64_t groups = 1;
  int64_t group_inputs = 1;
  int64_t group_outputs = 1;
  Ints image = {1, 1};
  reference::QuantizedWindow window;
  int64_t batch = 1;
};

// Random operands for a convolution, and what it must give.
struct Case {
  Case(Dice& dice, const Geometry& g)
      : geometry(g),
        channels(g.groups * g.group_outputs),
        in(RandomQuantization(dice)),
        out(RandomQuantization(dice)),
        weight(RandomQuantization(dice)),
        input(RandomLevels(dice, in, {g.batch, g.groups * g.group_inputs, g.image[0], g.image[1]})),
        weights(RandomLevels(dice, weight,
                             {channels, g.group_inputs, g.window.kernel[0], g.window.kernel[1]})) {
    // Symmetric weights fit bytes, those with one zero point do after a shift, and others may not.
    const int64_t kind = dice.Between(0, 2);
    for (int64_t channel = 0; channel < channels; ++channel) {
      weight_zeros.push_back(kind == 0   ? weight.lowest() + 128
                             : kind == 1 ? weight.zero_point
                                         : dice.Between(weight.lowest(), weight.highest()));
      weight_scales.push_back(static_cast<float>(dice.Between(50, 100)) / 5000);
      bias.push_back(dice.Between(-9000, 9000));
    }
    sums = reference::IntegerConv(input, in.zero_point, weights, weight_zeros, g.window);
    // Most outputs are then within the range, and some saturate.
    double largest = 9000;
    for (const double sum : sums.values<double>()) largest = std::max(largest, std::abs(sum));
    out.scale = static_cast<float>(largest * in.scale * 0.02 / 250);
  }

  Tensor WeightZeros() const {
    const std::vector<uint8_t> bytes(weight_zeros.begin(), weight_zeros.end());
    return Tensor::Copy(weight.type, {channels}, bytes.data());
  }

  Value* RealWeights(Builder& builder, Value* levels, int64_t axis) const {
    return builder.Op(
        "DequantizeLinear",
        {levels, builder.Constant(Tensor::Vector(weight_scales)), builder.Constant(WeightZeros())},
        {{"axis", axis}});
  }

  Value* RealBias(Builder& builder) const {
    std::vector<float> scales = weight_scales;
    for (float& scale : scales) scale *= in.scale;
    return builder.Op(
        "DequantizeLinear",
        {builder.Constant(Tensor::Vector(bias)), builder.Constant(Tensor::Vector(scales))},
        {{"axis", 0}});
  }

  std::string Check(const Tensor& actual, int least, int most) const {
    std::vector<double> levels(sums.count());
    for (int64_t i = 0; i < sums.count(); ++i) {
      const int64_t channel = i / (sums.shape()[2] * sums.shape()[3]) % channels;
      levels[i] =
          (sums.DoubleAt(i) + bias[channel]) * in.scale * weight_scales[channel] / out.scale +
          out.zero_point;
    }
    if (actual.count() != sums.count()) return Cat("shape ", ToString(actual.shape()));
    return reference::RoundingDifference(actual.Reshaped(sums.shape()),
                                         Tensor::Of(sums.shape(), levels), least, most);
  }
  std::string Check(const Tensor& actual) const {
    return Check(actual, out.lowest(), out.highest());
  }

  Tensor Int32Sums() const {
    const std::span<const double> exact = sums.values<double>();
    return Tensor::Of(sums.shape(), std::vector<int32_t>(exact.begin(), exact.end()));
  }

  Geometry geometry;
  int64_t channels;
  Quantization in;
  Quantization out;
  Quantization weight;
  Tensor input;
  Tensor weights;
  std::vector<int> weight_zeros;
  std::vector<float> weight_scales;
  std::vector<int32_t> bias;
  Tensor sums = Tensor::Scalar(0.0);
};

std::string Describe(const Geometry& g) {
  return Cat(g.batch, " x ", ToString(g.image), ", ", g.groups, " groups of ", g.group_inputs,
             " -> ", g.group_outputs, ", kernel ", ToString(g.window.kernel), " strides ",
             ToString(g.window.strides), " dilations ", ToString(g.window.dilations), " pads ",
             ToString(g.window.pads));
}

void ExpectConv(Dice& dice, const Geometry& geometry) {
  SCOPED_TRACE(Describe(geometry));
  const Case c(dice, geometry);
  const bool clips = dice.OneIn(2);
  const int least = clips ? dice.Between(c.out.lowest(), c.out.lowest() + 100) : c.out.lowest();
  const int most = clips ? dice.Between(least + 50, c.out.highest()) : c.out.highest();
  const auto build = [&](Builder& builder, const Values& in) {
    Value* real =
        builder.Op("Conv",
                   {Dequantize(builder, in[0], c.in),
                    c.RealWeights(builder, builder.Constant(c.weights), 0), c.RealBias(builder)},
                   geometry.ConvAttributes());
    const auto bound = [&](int level) {
      return builder.Scalar(kFloat32, c.out.scale * static_cast<float>(level - c.out.zero_point));
    };
    if (clips) real = builder.Op("Clip", {real, bound(least), bound(most)});
    return Quantize(builder, real, c.out);
  };
  ForEachSimdTarget([&] {
    const QuantizedRun run = RunPattern(build, {c.input});
    EXPECT_TRUE(run.StayedQuantized());
    EXPECT_EQ(run.output.shape(), c.sums.shape());
    EXPECT_EQ(c.Check(run.output, least, most), "");
  });
}

Geometry RandomGeometry(Dice& dice, int64_t groups, int64_t group_inputs, int64_t group_outputs) {
  Geometry g{groups, group_inputs, group_outputs};
  g.batch = dice.Pick({1, 1, 2});
  for (const int i : {0, 1}) {
    g.window.kernel[i] = dice.Pick({1, 2, 3, 3, 3, 4, 5, 7});
    g.window.strides[i] = dice.Pick({1, 1, 1, 2, 2, 3});
    g.window.dilations[i] = dice.Pick({1, 1, 1, 1, 2, 3, 11});
    g.window.pads[i] = dice.Between(0, g.window.kernel[i]);
    g.window.pads[2 + i] = dice.Between(0, g.window.kernel[i]);
    const int64_t span = (g.window.kernel[i] - 1) * g.window.dilations[i] + 1;
    g.image[i] = std::max<int64_t>(span - g.window.pads[i] - g.window.pads[2 + i], 1) +
                 dice.Between(0, i == 0 ? 4 : 20);
  }
  return g;
}

TEST(QuantizedConv, MeetsEveryEdgeOfATile) {
  Dice dice(1);
  for (const int64_t columns : {1, 3, 4, 8, 15, 16, 17, 24, 32, 33, 48, 63, 64, 65, 150}) {
    for (const int64_t rows : {1, 2, 3, 4, 5, 6, 7, 8, 13, 16}) {
      ExpectConv(dice, {1, dice.Pick({1, 2, 3, 4, 5, 31, 64, 65, 130}), columns, {1, rows}});
    }
  }
}

TEST(QuantizedConv, TakesRandomGeometry) {
  Dice dice(2);
  for (int i = 0; i < 150; ++i) {
    ExpectConv(dice, RandomGeometry(dice, dice.Pick({1, 1, 1, 2, 3}), dice.Pick({1, 3, 4, 9, 35}),
                                    dice.Pick({1, 2, 8, 24, 70})));
  }
}

TEST(QuantizedConv, PairsThePixelsOfFewChannels) {
  Dice dice(16);
  ExpectConv(dice, {1, 3, 8, {12, 16}, {{3, 3}, {2, 2}, {1, 1}, {0, 0, 1, 1}}});
  for (int i = 0; i < 60; ++i) {
    ExpectConv(dice, RandomGeometry(dice, 1, dice.Pick({1, 3}), dice.Pick({1, 2, 3, 8})));
  }
}

TEST(QuantizedConv, SharesOutBlocksAndPanels) {
  Dice dice(3);
  ExpectConv(dice, {1, 24, 40, {50, 50}});
  ExpectConv(dice, {1, 64, 20, {3, 300}, {{3, 3}, {1, 1}, {1, 1}, {1, 1, 1, 1}}});
  ExpectConv(dice, {1, 1, 5, {1, 3000}, {{1, 400}}});
  ExpectConv(dice, {1, 700, 330, {7, 7}});
  ExpectConv(dice, {1, 20000, 70, {3, 3}});
  ExpectConv(dice, {2, 3, 16, {61, 63}, {{3, 3}, {2, 2}, {1, 1}, {1, 1, 1, 1}}, 3});
}

TEST(QuantizedConv, TakesAnImageThatIsAllPadding) {
  Dice dice(4);
  for (const int64_t groups : {1, 5}) {
    ExpectConv(dice, {groups, 1, 1, {2, 0}, {{3, 3}, {1, 1}, {1, 1}, {2, 2, 2, 2}}});
    ExpectConv(dice, {groups, 1, 1, {0, 2}, {{2, 2}, {1, 1}, {1, 1}, {1, 1, 1, 1}}});
    ExpectConv(dice, {groups, 1, 1, {2, 0}, {{2, 2}, {1, 1}, {1, 1}, {1, 1, 1, 1}}});
  }
}

TEST(QuantizedDepthwise, MeetsEveryEdgeOfATile) {
  Dice dice(5);
  for (const int64_t channels : {2, 8, 17, 24, 64, 96, 144, 257, 384}) {
    for (const int64_t width : {1, 2, 3, 4, 5, 9, 70}) {
      const int64_t stride = dice.Between(1, 2);
      for (const int64_t size : {3, 5}) {
        ExpectConv(dice, {channels,
                          1,
                          1,
                          {3, width},
                          {{size, size}, {stride, stride}, {1, 1}, Ints(4, size / 2)}});
      }
    }
  }
}

TEST(QuantizedDepthwise, TakesRandomGeometry) {
  Dice dice(6);
  for (int i = 0; i < 150; ++i) {
    ExpectConv(dice, RandomGeometry(dice, dice.Pick({2, 3, 16, 31, 64, 72, 300}), 1, 1));
  }
}

TEST(QuantizedDepthwise, TakesAny3x3Window) {
  Dice dice(12);
  for (int i = 0; i < 100; ++i) {
    Geometry g{
        dice.Pick({2, 5, 16, 24, 64, 100}), 1, 1, {dice.Between(3, 35), dice.Between(5, 12)}};
    g.window = {{3, 3}, {dice.Between(1, 2), dice.Between(1, 3)}, {1, dice.Between(1, 2)}};
    for (int64_t& pad : g.window.pads) pad = dice.Between(0, 4);
    g.batch = dice.Between(1, 2);
    ExpectConv(dice, g);
  }
}

TEST(QuantizedDepthwise, JoinsNarrowPixelsAcrossAStride) {
  Dice dice(17);
  for (int i = 0; i < 60; ++i) {
    Geometry g{dice.Pick({4, 8, 16, 32}), 1, 1, {dice.Between(3, 9), dice.Between(5, 40)}};
    g.window = {{3, 3}, {2, 2}, {1, dice.Between(1, 2)}};
    for (int64_t& pad : g.window.pads) pad = dice.Between(0, 4);
    ExpectConv(dice, g);
  }
  ExpectConv(dice, {32, 1, 1, {3, 1100}, {{3, 3}, {2, 2}, {1, 1}, Ints(4, 1)}});
}

TEST(QuantizedDepthwise, SharesOutRowsAndWideImages) {
  Dice dice(15);
  for (const int64_t stride : {1, 2}) {
    const reference::QuantizedWindow window{{3, 3}, {stride, stride}, {1, 1}, Ints(4, 1)};
    ExpectConv(dice, {384, 1, 1, {14, 14}, window});
    ExpectConv(dice, {96, 1, 1, {5, 200}, window});
    ExpectConv(dice, {2, 1, 1, {700, 1}, window, 3});
  }
}

TEST(QuantizedDepthwise, SpendsNoMemoryOnAHugeDilation) {
  Dice dice(7);
  constexpr int64_t kFar = 1 << 28;
  ExpectConv(dice, {40, 1, 1, {2, 5}, {{3, 3}, {1, 1}, {kFar, kFar}, Ints(4, kFar)}});
  ExpectConv(dice, {40, 1, 1, {3, 5}, {{3, 3}, {1, 1}, {1, kFar}, {0, kFar, 0, kFar}}});
}

TEST(QLinearConv, FoldsInOneDimension) {
  Dice dice(8);
  for (const int64_t group_inputs : {1, 6}) {
    const Case c(dice, {5, group_inputs, 1, {1, 30}, {{1, 5}, {1, 2}, {1, 1}, {0, 2, 0, 1}}});
    const auto build = [&](Builder& b, const Values& in) {
      return b.Op("QLinearConv",
                  {in[0], b.Scalar(kFloat32, c.in.scale), b.Scalar(c.in.type, c.in.zero_point),
                   b.Constant(c.weights.Reshaped({5, group_inputs, 5})),
                   b.Constant(Tensor::Vector(c.weight_scales)), b.Constant(c.WeightZeros()),
                   b.Scalar(kFloat32, c.out.scale), b.Scalar(c.out.type, c.out.zero_point),
                   b.Constant(Tensor::Vector(c.bias))},
                  {{"group", 5}, {"strides", Ints{2}}, {"pads", Ints{2, 1}}});
    };
    const QuantizedRun run = RunPattern(build, {c.input.Reshaped({1, 5 * group_inputs, 30})});
    EXPECT_TRUE(run.StayedQuantized());
    EXPECT_EQ(c.Check(run.output), "");
  }
}

TEST(QuantizedMatMul, FoldsGemmAndMatMulWithABias) {
  Dice dice(9);
  for (int i = 0; i < 30; ++i) {
    const int64_t depth = dice.Between(1, 90);
    const Case c(dice, {1, depth, dice.Between(1, 90), {1, 1}, {}, 2 * dice.Between(0, 7)});
    const int64_t rows = c.geometry.batch;
    const auto build = [&](Builder& builder, const Values& in) {
      Value* left = Dequantize(builder, in[0], c.in);
      Value* levels = builder.Constant(c.weights.Reshaped({c.channels, depth}));
      Value* right = i % 3 == 0 ? c.RealWeights(builder, levels, 0)
                                : c.RealWeights(builder, builder.Transpose(levels, {1, 0}), -1);
      Value* real =
          i % 3 == 2
              ? builder.Op("Add", {c.RealBias(builder), builder.Op("MatMul", {left, right})})
              : builder.Op("Gemm", {left, right, c.RealBias(builder)}, {{"transB", 1 - i % 3}});
      return Quantize(builder, builder.Op("Relu", {real}), c.out);
    };
    const QuantizedRun run = RunPattern(
        build, {c.input.Reshaped(i % 3 == 2 ? Shape{2, rows / 2, depth} : Shape{rows, depth})});
    EXPECT_TRUE(run.StayedQuantized());
    EXPECT_EQ(c.Check(run.output, c.out.zero_point, c.out.highest()), "");
  }
}

TEST(QuantizedMatMul, StaysInFloatWhereASumCouldOverflow) {
  constexpr int64_t kDepth = 40000;
  const Quantization unit;
  const Tensor levels = Tensor::Vector(std::vector<uint8_t>(kDepth, 255));
  const auto build = [&](Builder& builder, const Values& in) {
    Value* weights = Dequantize(builder, builder.Constant(levels.Reshaped({kDepth, 1})), unit);
    return Quantize(builder, builder.Op("MatMul", {Dequantize(builder, in[0], unit), weights}),
                    {kUint8, 255.0F * 255 * kDepth / 200});
  };
  EXPECT_EQ(RunPattern(build, {levels}).output, Tensor::Vector<uint8_t>({200}));
}

TEST(ConvInteger, IsExactWithConstantAndWithGivenWeights) {
  Dice dice(10);
  for (int i = 0; i < 30; ++i) {
    const Case c(dice,
                 RandomGeometry(dice, dice.Pick({1, 3}), dice.Pick({1, 7}), dice.Pick({1, 5, 18})));
    SCOPED_TRACE(Describe(c.geometry));
    const auto run = [&](InputSet constants) {
      return RunNode(
          {"ConvInteger", c.geometry.ConvAttributes()},
          {c.input, c.weights, Tensor::Scalar(c.in.type, c.in.zero_point), c.WeightZeros()}, 1,
          constants);
    };
    EXPECT_TRUE(Gives(run({}), {c.Int32Sums()}, 0));
    ForEachSimdTarget([&] { EXPECT_TRUE(Gives(run({1, 3}), {c.Int32Sums()}, 0)); });
  }
}

TEST(MatMulInteger, IsExactWithConstantAndWithGivenWeights) {
  Dice dice(11);
  for (int i = 0; i < 20; ++i) {
    const int64_t rows = dice.Between(1, 20);
    const int64_t depth = dice.Pick({1, 6, 77, 3000});
    const Case c(dice, {1, depth, dice.Between(1, 80), {1, 1}, {}, rows});
    const Tensor columns =
        RunNode({"Transpose"}, {c.weights.Reshaped({c.channels, depth})}).value()[0];
    for (const bool constant : {false, true}) {
      const auto build = [&](Builder& builder, const Values& in) {
        return builder.Op("MatMulInteger", {in[0], constant ? builder.Constant(columns) : in[1],
                                            in[2], builder.Constant(c.WeightZeros())});
      };
      const QuantizedRun run = RunPattern(build, {c.input.Reshaped({rows, depth}), columns,
                                                  Tensor::Scalar(c.in.type, c.in.zero_point)});
      EXPECT_EQ(run.Ran(kQuantizedMatMul), constant);
      EXPECT_EQ(run.output, c.Int32Sums().Reshaped({rows, c.channels}));
    }
  }
}

// Random parts of what follows an integer product in a dynamically quantised model.
struct Epilogue {
  Epilogue(Dice& dice, const Shape& output, const Shape& per_channel) {
    const auto operand = [&](const Shape& shape, double size) {
      operands.push_back(RandomTensor(dice.engine, kFloat32, shape, -size, size));
    };
    if (!dice.OneIn(5)) {
      ops.emplace_back("Mul");
      operand(dice.OneIn(2) ? Shape{} : per_channel, 1e-4);
    }
    for (const Shape& shape : {per_channel, output}) {
      if (dice.OneIn(3)) continue;
      ops.emplace_back("Add");
      operand(shape, 1);
    }
    if (dice.OneIn(2)) ops.emplace_back(dice.Pick({"Relu", "Gelu"}));
  }

  // `in` ends with the operands.
  Value* Build(Builder& builder, Value* sums, const Values& in) const {
    Value* value = builder.Op("Cast", {sums}, {{"to", static_cast<int64_t>(kFloat32)}});
    for (size_t i = 0; i < ops.size(); ++i) {
      Values inputs = {value};
      if (i < operands.size()) inputs.push_back(in[in.size() - operands.size() + i]);
      if (i % 2 == 1) std::ranges::reverse(inputs);
      value = builder.Op(ops[i], inputs);
    }
    return value;
  }

  QuantizedRun Run(Tensors inputs,
                   const std::function<Value*(Builder&, const Values&)>& sums) const {
    inputs.insert(inputs.end(), operands.begin(), operands.end());
    return RunPattern([&](Builder& b, const Values& in) { return Build(b, sums(b, in), in); },
                      inputs);
  }
  Tensor Of(const Tensor& sums) const {
    return Run({sums}, [](Builder& /*builder*/, const Values& in) { return in[0]; }).output;
  }

  std::vector<std::string> ops;
  Tensors operands;
};

TEST(MatMulInteger, TakesOverWhatFollowsItsCast) {
  Dice dice(13);
  for (int i = 0; i < 40; ++i) {
    const int64_t rows = dice.Pick({1, 2, 7, 20, 130});
    const int64_t depth = dice.Pick({1, 77, 400});
    const Case c(dice, {1, depth, dice.Pick({1, 5, 16, 40, 64, 150}), {1, 1}, {}, rows});
    const Epilogue epilogue(dice, {rows, c.channels}, {c.channels});
    const Tensor expected = epilogue.Of(c.Int32Sums().Reshaped({rows, c.channels}));
    const Tensor columns =
        RunNode({"Transpose"}, {c.weights.Reshaped({c.channels, depth})}).value()[0];
    ForEachSimdTarget([&] {
      const QuantizedRun run = epilogue.Run(
          {c.input.Reshaped({rows, depth}), Tensor::Scalar(c.in.type, c.in.zero_point)},
          [&](Builder& b, const Values& in) {
            return b.Op("MatMulInteger",
                        {in[0], b.Constant(columns), in[1], b.Constant(c.WeightZeros())});
          });
      // With one row or column, a second addend can pass for a residual, and leave no place.
      if (rows > 1) {
        EXPECT_EQ(run.steps.size(), 1U);
      }
      EXPECT_EQ(Difference(run.output, expected), "");
    });
  }
}

TEST(ConvInteger, IsRightWithWhatFollowsItsCast) {
  Dice dice(14);
  for (int i = 0; i < 20; ++i) {
    const Case c(dice, RandomGeometry(dice, dice.Pick({1, 3}), 4, dice.Pick({1, 5, 18})));
    const Epilogue epilogue(dice, c.sums.shape(), {c.channels, 1, 1});
    const QuantizedRun run = epilogue.Run(
        {c.input, Tensor::Scalar(c.in.type, c.in.zero_point)}, [&](Builder& b, const Values& in) {
          return b.Op("ConvInteger",
                      {in[0], b.Constant(c.weights), in[1], b.Constant(c.WeightZeros())},
                      c.geometry.ConvAttributes());
        });
    EXPECT_EQ(Difference(run.output, epilogue.Of(c.Int32Sums())), "");
  }
}

TEST(MatMulInteger, TakesAZeroPointForEachRow) {
  const Tensor matrix = Tensor::Of<uint8_t>({2, 2}, {1, 2, 3, 4});
  EXPECT_TRUE(Gives(
      RunNode({"MatMulInteger"}, {matrix, matrix, Tensor::Vector<uint8_t>({1, 4})}, 1, {1, 2}),
      {Tensor::Of<int32_t>({2, 2}, {3, 4, -1, -2})}, 0));
}

TEST(ConvInteger, RefusesOperandsThatDoNotMatch) {
  const Tensor image = Tensor::Of<uint8_t>({1, 2, 1}, {1, 2});
  const Tensor three = Tensor::Vector<uint8_t>({1, 2, 3});
  for (const InputSet constants : {InputSet{}, InputSet{1, 3}}) {
    const auto run = [&](const std::vector<std::optional<Tensor>>& inputs, int64_t groups = 1) {
      return RunNode({"ConvInteger", {{"group", groups}}}, inputs, 1, constants);
    };
    EXPECT_TRUE(IsRefused(run({image, image}, 0), "'group' is 0"));
    EXPECT_TRUE(IsRefused(run({image, three.Reshaped({1, 3, 1})}), "2 channels, expected 3"));
    EXPECT_TRUE(IsRefused(run({image, image, three}), "shape [3]"));
    EXPECT_TRUE(IsRefused(run({image, image, {}, three}), "shape [3]"));
    EXPECT_TRUE(IsRefused(run({image, image, Tensor::Scalar<int8_t>(0)}), "expected uint8"));
  }
}

}  // namespace
}  // namespace nnmux::testing
