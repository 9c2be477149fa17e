// Conversions, and the quantised operators that have no weights.
#include <cmath>
#include <limits>

#include "tests/reference/quantized.h"
#include "tests/support/quantized_pattern.h"
#include "tests/support/run_node.h"

namespace nnmux::testing {
namespace {

using enum ElementType;

double Real(const Tensor& levels, int64_t index, const Quantization& by) {
  return (levels.DoubleAt(index) - by.zero_point) * by.scale;
}

// Compares `actual` with real(i) for each element of `shape`.
std::string Check(const Tensor& actual, const Shape& shape, const Quantization& by,
                  const std::function<double(int64_t)>& real) {
  std::vector<double> levels(ElementCount(shape));
  for (int64_t i = 0; i < std::ssize(levels); ++i) levels[i] = real(i) / by.scale + by.zero_point;
  return reference::RoundingDifference(actual, Tensor::Of(shape, levels), by.lowest(),
                                       by.highest());
}

// The element of `shape` that broadcasts to element `index` of `output`.
int64_t Source(const Shape& shape, const Shape& output, int64_t index) {
  int64_t source = 0;
  int64_t stride = 1;
  for (size_t i = 1; i <= shape.size(); ++i) {
    source += index % output[output.size() - i] % shape[shape.size() - i] * stride;
    index /= output[output.size() - i];
    stride *= shape[shape.size() - i];
  }
  return source;
}

TEST(QuantizeLinear, RoundsToEvenAndSaturates) {
  constexpr float kInfinity = std::numeric_limits<float>::infinity();
  std::vector<float> reals;
  std::vector<int8_t> levels;
  for (int copy = 0; copy < 9; ++copy) {  // In whole vectors and in the tail.
    reals.insert(reals.end(), {1, 3, 5, -1, -3, 1e30F, -1e30F, kInfinity, -kInfinity, NAN, 251});
    levels.insert(levels.end(), {1, 3, 3, 1, -1, 127, -128, 127, -128, 1, 127});
  }
  ForEachSimdTarget([&] {
    EXPECT_TRUE(Gives(RunNode({"QuantizeLinear"}, {Tensor::Vector(reals), Tensor::Scalar(2.0F),
                                                   Tensor::Scalar<int8_t>(1)}),
                      {Tensor::Vector(levels)}, 0));
  });
}

TEST(QuantizeLinear, AndItsInverseTakeEveryGranularity) {
  Dice dice(1);
  for (int round = 0; round < 60; ++round) {
    const ElementType type = dice.Pick({kInt8, kUint8, kInt16, kUint16});
    const Shape shape = {dice.Between(1, 3), dice.Between(1, 40), dice.Pick({1, 5, 37, 900})};
    const int64_t axis = dice.Between(0, 2);
    const int64_t block = dice.Pick({0, 0, 1, 7, 32});
    Shape scales = shape;
    for (const int64_t i : {0, 1, 2}) {
      if (block == 0 && i != axis) scales[i] = 1;
      if (block != 0 && i == axis) scales[i] = (shape[i] + block - 1) / block;
    }
    const Shape given = block == 0 ? Shape{shape[axis]} : scales;
    const double lowest = type == kInt8 ? -128 : type == kInt16 ? -32768 : 0;
    const double highest = lowest + (SizeOf(type) == 1 ? 255 : 65535);
    const Tensor scale = RandomTensor(dice.engine, kFloat32, given, 0.5, 2);
    const Tensor zero = RandomTensor(dice.engine, type, given, lowest, highest);
    const Tensor levels = RandomTensor(dice.engine, type, shape, lowest, highest);
    std::vector<float> reals(levels.count());
    for (int64_t i = 0; i < levels.count(); ++i) {
      Ints place = {i / shape[2] / shape[1], i / shape[2] % shape[1], i % shape[2]};
      place[axis] /= std::max<int64_t>(block, 1);
      const int64_t at = (place[0] % scales[0] * scales[1] + place[1] % scales[1]) * scales[2] +
                         place[2] % scales[2];
      reals[i] = static_cast<float>((levels.DoubleAt(i) - zero.DoubleAt(at)) * scale.DoubleAt(at));
    }
    const Tensor real = Tensor::Of(shape, reals);
    const Attributes attributes{{"axis", axis - 3}, {"block_size", block}};
    ForEachSimdTarget([&] {
      EXPECT_TRUE(
          Gives(RunNode({"DequantizeLinear", attributes}, {levels, scale, zero}), {real}, 0));
      EXPECT_TRUE(Gives(RunNode({"QuantizeLinear", attributes}, {real, scale, zero}), {levels}, 0));
    });
  }
}

TEST(QuantizeLinear, RefusesScalesThatDoNotFit) {
  const Tensor real = Tensor::Of<float>({2, 3}, {1, 2, 3, 4, 5, 6});
  const Tensor two = Tensor::Vector<float>({1, 2});
  const auto run = [&](Attributes attributes, std::optional<Tensor> zero = {}) {
    return RunNode({"QuantizeLinear", std::move(attributes)}, {real, two, std::move(zero)});
  };
  EXPECT_TRUE(IsRefused(run({}), "the scale has shape [2], expected [3]"));
  EXPECT_TRUE(IsRefused(run({{"axis", 2}}), "axis"));
  EXPECT_TRUE(IsRefused(run({{"block_size", -1}}), "'block_size' is -1"));
  EXPECT_TRUE(IsRefused(run({{"block_size", 2}}), "expected [2,2]"));
  EXPECT_TRUE(IsRefused(run({{"axis", 0}}, Tensor::Scalar<int8_t>(0)), "the zero point has shape"));
  EXPECT_TRUE(IsRefused(run({{"output_dtype", 22}}), "int4"));
}

TEST(DynamicQuantizeLinear, TakesATensorOfZeros) {
  EXPECT_TRUE(
      Gives(RunNode({"DynamicQuantizeLinear"}, {Tensor::Vector<float>({0, 0})}, 3),
            {Tensor::Vector<uint8_t>({0, 0}), Tensor::Scalar(1.0F), Tensor::Scalar<uint8_t>(0)}));
}

// DynamicQuantizeLinear as ONNX defines it.
Tensors QuantizeDynamically(const Tensor& input) {
  float low = 0;
  float high = 0;
  for (const float x : input.values<float>()) {
    low = std::min(low, x);
    high = std::max(high, x);
  }
  const float scale = high == low ? 1 : (high - low) / 255;
  const float zero = std::nearbyint(std::min(-low / scale, 255.0F));
  std::vector<uint8_t> levels;
  levels.reserve(input.count());
  for (const float x : input.values<float>()) {
    levels.push_back(
        static_cast<uint8_t>(std::clamp<float>(std::nearbyint(x / scale) + zero, 0, 255)));
  }
  return {Tensor::Of(input.shape(), levels), Tensor::Scalar(scale),
          Tensor::Scalar(static_cast<uint8_t>(zero))};
}

TEST(DynamicQuantizeLinear, IsExactAtAnySizeAndSign) {
  Dice dice(20);
  for (const int64_t count : {0, 1, 5, 16, 47, 64, 65, 1000, 300'001}) {
    const Tensor input = RandomTensor(dice.engine, kFloat32, {count}, dice.Pick({-7.0, -1.0, 0.5}),
                                      dice.Pick({1.0, 30.0}));
    const Tensors expected = QuantizeDynamically(input);
    ForEachSimdTarget([&] {
      EXPECT_TRUE(Gives(RunNode({"DynamicQuantizeLinear"}, {input}, 3), expected, 0)) << count;
    });
    EXPECT_TRUE(Gives(RunNode({"DynamicQuantizeLinear"}, {input}, 1), {expected[0]}, 0));
  }
}

TEST(DynamicQuantizeLinear, ShowsANanInItsScale) {
  for (const size_t place : {0, 70, 99'999}) {
    std::vector<float> input(100'000, 1);
    input[place] = NAN;
    ForEachSimdTarget([&] {
      const Tensors outputs =
          RunNode({"DynamicQuantizeLinear"}, {Tensor::Vector(input)}, 3).value();
      EXPECT_TRUE(std::isnan(outputs[1].DoubleAt(0)));
    });
  }
}

TEST(QuantizedBinary, BroadcastsEitherOperand) {
  Dice dice(2);
  for (int round = 0; round < 120; ++round) {
    const std::string op = dice.Pick({"Add", "Sub", "Mul", "Div"});
    Shape shapes[2];
    for (const int64_t extent :
         {dice.Between(1, 3), dice.Between(1, 70), dice.Pick({3L, 17L, 80L})}) {
      for (Shape& shape : shapes) {
        if (!shape.empty() || !dice.OneIn(4)) shape.push_back(dice.OneIn(3) ? 1 : extent);
      }
    }
    const Shape shape = Broadcast(shapes[0], shapes[1]).value();
    SCOPED_TRACE(Cat(op, ToString(shapes[0]), ToString(shapes[1])));
    const Quantization by[] = {RandomQuantization(dice), RandomQuantization(dice),
                               RandomQuantization(dice)};
    const Tensors inputs = {RandomLevels(dice, by[0], shapes[0]),
                            RandomLevels(dice, by[1], shapes[1])};
    const auto build = [&](Builder& b, const Values& in) {
      return Quantize(b, b.Op(op, {Dequantize(b, in[0], by[0]), Dequantize(b, in[1], by[1])}),
                      by[2]);
    };
    const auto real = [&](int64_t i) {
      const double a = Real(inputs[0], Source(shapes[0], shape, i), by[0]);
      const double b = Real(inputs[1], Source(shapes[1], shape, i), by[1]);
      return op == "Add" ? a + b : op == "Sub" ? a - b : op == "Mul" ? a * b : a == 0 ? 0 : a / b;
    };
    ForEachSimdTarget([&] {
      const QuantizedRun run = RunPattern(build, inputs);
      EXPECT_TRUE(run.StayedQuantized());
      EXPECT_EQ(Check(run.output, shape, by[2], real), "");
    });
  }
}

TEST(QuantizedLookup, TakesAnyFunctionOfOneTensor) {
  Dice dice(3);
  for (const int64_t count : {1, 63, 64, 65, 3000}) {
    const Quantization by = RandomQuantization(dice);
    const Quantization out = RandomQuantization(dice);
    const Tensor input = RandomLevels(dice, by, {count});
    const auto build = [&](Builder& b, const Values& in) {
      Value* x = Dequantize(b, in[0], by);
      Value* gate = b.Op("Sigmoid", {b.Op("Sub", {x, b.Scalar(kFloat32, 0.5)})});
      return Quantize(b, b.Op("Mul", {x, gate}), out);
    };
    const auto real = [&](int64_t i) {
      return Real(input, i, by) / (1 + std::exp(0.5 - Real(input, i, by)));
    };
    ForEachSimdTarget([&] {
      const QuantizedRun run = RunPattern(build, {input});
      EXPECT_TRUE(run.steps.size() == 1 && run.Ran(kQuantizedLookup));
      EXPECT_EQ(Check(run.output, {count}, out, real), "");
    });
  }
}

TEST(QuantizedLookup, JoinsTablesAndKeepsEachRounding) {
  const Quantization fine{kUint8, 1};
  const Quantization coarse{kInt8, 10};
  const auto build = [&](Builder& b, const Values& in) {
    Value* rounded = Quantize(b, Dequantize(b, in[0], fine), coarse);
    return Quantize(b, Dequantize(b, rounded, coarse), fine);
  };
  const QuantizedRun run = RunPattern(build, {Tensor::Vector<uint8_t>({4, 16, 255})});
  EXPECT_EQ(run.steps.size(), 1);
  EXPECT_EQ(run.output, Tensor::Vector<uint8_t>({0, 20, 255}));
}

TEST(QuantizedLookup, LeavesAConstantThatBroadcasts) {
  const auto build = [&](Builder& b, const Values& in) {
    Value* ones = b.Constant(Tensor::Of<float>({2, 1}, {1, 1}));
    return Quantize(b, b.Op("Add", {Dequantize(b, in[0], {}), ones}), {});
  };
  EXPECT_EQ(RunPattern(build, {Tensor::Vector<uint8_t>({4, 6})}).output,
            Tensor::Of<uint8_t>({2, 2}, {5, 7, 5, 7}));
}

TEST(QuantizedAveragePool, TakesRandomWindowsAndWholeImages) {
  Dice dice(4);
  for (int round = 0; round < 60; ++round) {
    const Quantization by = RandomQuantization(dice);
    const Quantization out = RandomQuantization(dice);
    const Shape shape = {dice.Between(1, 2), dice.Pick({1, 5, 64, 100}), dice.Between(4, 9),
                         dice.Between(4, 9)};
    const Tensor input = RandomLevels(dice, by, shape);
    const bool global = dice.OneIn(3);
    const bool count_padding = dice.OneIn(2);
    reference::QuantizedWindow window{{shape[2], shape[3]}};
    for (int i = 0; i < 2 && !global; ++i) {
      window.kernel[i] = dice.Between(1, 4);
      window.strides[i] = dice.Between(1, 3);
      for (const int end : {0, 2}) window.pads[end + i] = dice.Between(0, window.kernel[i] - 1);
    }
    const auto build = [&](Builder& b, const Values& in) {
      Value* x = Dequantize(b, in[0], by);
      if (global) return Quantize(b, b.Op("GlobalAveragePool", {x}), out);
      const Attributes attributes{{"kernel_shape", window.kernel},
                                  {"strides", window.strides},
                                  {"pads", window.pads},
                                  {"count_include_pad", int64_t{count_padding}}};
      return Quantize(b, b.Op("AveragePool", {x}, attributes), out);
    };
    const Tensor means = reference::IntegerAveragePool(input, by.zero_point, window, count_padding);
    const auto real = [&](int64_t i) { return means.DoubleAt(i) * by.scale; };
    ForEachSimdTarget([&] {
      const QuantizedRun run = RunPattern(build, {input});
      EXPECT_TRUE(run.StayedQuantized());
      EXPECT_EQ(Check(run.output, means.shape(), out, real), "");
    });
  }
}

TEST(QuantizedMovement, PadsPoolsAndJoinsOnTheLevels) {
  const Quantization by{kInt8, 0.5F, 10};
  const Quantization other{kUint8, 1, 100};
  const auto build = [&](Builder& b, const Values& in) {
    const auto again = [&](Value* real) { return Dequantize(b, Quantize(b, real, by), by); };
    Value* x = again(b.Op("Pad", {Dequantize(b, in[0], by), b.Int64s({0, 0, 1, 0, 0, 0})}));
    x = again(b.Op("MaxPool", {x}, {{"kernel_shape", Ints{2}}}));
    return Quantize(b, b.Op("Concat", {x, Dequantize(b, in[1], other)}, {{"axis", 2}}), by);
  };
  const QuantizedRun run = RunPattern(build, {Tensor::Of<int8_t>({1, 1, 3}, {-5, -7, 30}),
                                              Tensor::Of<uint8_t>({1, 1, 2}, {97, 255})});
  EXPECT_TRUE(run.StayedQuantized());
  EXPECT_EQ(run.output, Tensor::Of<int8_t>({1, 1, 5}, {10, -5, 30, 4, 127}));
}

TEST(QLinearOperators, TakeOptionalZeroPoints) {
  const Tensor levels = Tensor::Of<int8_t>({1, 2}, {-4, 6});
  const Tensor half = Tensor::Scalar(0.5F);
  const Tensor one = Tensor::Scalar<int8_t>(1);
  const auto run = [](std::string_view op, const std::vector<std::optional<Tensor>>& inputs,
                      Attributes attributes = {}) {
    return RunNode({Cat("com.microsoft::", op), std::move(attributes)}, inputs);
  };
  EXPECT_TRUE(Gives(run("QLinearAdd", {levels, half, {}, levels, half, one, half}),
                    {Tensor::Of<int8_t>({1, 2}, {-9, 11})}, 0));
  EXPECT_TRUE(Gives(run("QLinearLeakyRelu", {levels, half, {}, half, one}, {{"alpha", 0.5F}}),
                    {Tensor::Of<int8_t>({1, 2}, {-1, 7})}, 0));
  EXPECT_TRUE(
      Gives(run("QGemm", {levels, half, one, levels, half, one, Tensor::Vector<int32_t>({6})},
                {{"transB", 1}, {"alpha", 2.0F}}),
            {Tensor::Of<float>({1, 1}, {28})}, 0));
  EXPECT_TRUE(IsRefused(run("QLinearMul", {levels, half, one, levels}), "is missing"));
}

}  // namespace
}  // namespace nnmux::testing
