// Each kernel and each of its variants, against the CPU backend on seeded random shapes.
#include <gmock/gmock.h>

#include <cmath>
#include <limits>

#include "kernels/opencl/launch.h"
#include "tests/opencl/opened.h"
#include "tests/support/dice.h"

namespace nnmux::testing {
namespace {

using ::testing::HasSubstr;

constexpr float kInfinity = std::numeric_limits<float>::infinity();
constexpr float kNan = std::numeric_limits<float>::quiet_NaN();

const Opened& Usual() {
  static const auto* const kOpened = new Opened;
  return *kOpened;
}

Tensor Floats(Dice& dice, Shape shape, double low = -1, double high = 1) {
  return RandomTensor(dice.engine, ElementType::kFloat32, std::move(shape), low, high);
}

Tensor Int64s(const Ints& values) { return Tensor::Vector(values); }

Shape RandomShape(Dice& dice, int64_t rank) {
  Shape shape(rank);
  for (int64_t& extent : shape) extent = dice.Pick({1, 2, 3, 4, 5, 8});
  return shape;
}

// Some extents become 1, and some leading axes go.
Shape BroadcastingTo(Dice& dice, Shape shape) {
  for (int64_t& extent : shape) extent = dice.OneIn(3) ? 1 : extent;
  shape.erase(shape.begin(), shape.begin() + (dice.OneIn(2) ? dice.Between(0, shape.size()) : 0));
  return shape;
}

struct RandomWindow {
  RandomWindow(Dice& dice, bool pads_within_kernel) {
    const int64_t axes = dice.Between(1, 2);
    Ints strides;
    Ints dilations;
    Ints pads(2 * axes);
    for (int64_t axis = 0; axis < axes; ++axis) {
      kernel.push_back(dice.Pick({1, 2, 3, 3, 5}));
      strides.push_back(dice.Pick({1, 1, 2, 3}));
      dilations.push_back(dice.Pick({1, 1, 2}));
      for (const int64_t side : {axis, axis + axes}) {
        pads[side] = dice.Between(0, pads_within_kernel ? (kernel.back() - 1) / 2 : 3);
      }
      input.push_back((kernel.back() - 1) * dilations.back() + dice.Between(1, 12));
    }
    attributes = {
        {"kernel_shape", kernel}, {"strides", strides}, {"dilations", dilations}, {"pads", pads}};
  }

  Ints kernel;
  Ints input;
  Attributes attributes;
};

Shape Joined(Shape front, const Shape& back) {
  front.insert(front.end(), back.begin(), back.end());
  return front;
}

void CheckConv(const Opened& opened, Dice& dice, int64_t groups, int64_t depth, int64_t columns,
               double tolerance = 1e-5) {
  RandomWindow window(dice, false);
  window.attributes.Set("group", groups);
  std::vector<std::optional<Tensor>> inputs = {
      Floats(dice, Joined({dice.Between(1, 2), groups * depth}, window.input)),
      Floats(dice, Joined({groups * columns, depth}, window.kernel))};
  if (!dice.OneIn(3)) inputs.emplace_back(Floats(dice, {groups * columns}));
  EXPECT_TRUE(opened.Agrees({"Conv", window.attributes}, inputs,
                            dice.OneIn(4) ? InputSet{} : InputSet{1, 2}, tolerance));
}

void CheckMatMul(const Opened& opened, Dice& dice, double tolerance = 1e-5) {
  const Shape batch = RandomShape(dice, dice.Between(0, 2));
  const int64_t depth = dice.Pick({1, 3, 4, 16, 17, 64, 130, 260});
  const Shape left = Joined(BroadcastingTo(dice, batch), {dice.Pick({1, 3, 4, 33, 70}), depth});
  const Shape right = Joined(BroadcastingTo(dice, batch), {depth, dice.Pick({1, 4, 7, 32, 68})});
  EXPECT_TRUE(opened.Agrees({"MatMul"},
                            {Floats(dice, dice.OneIn(8) ? Shape{depth} : left),
                             Floats(dice, dice.OneIn(8) ? Shape{depth} : right)},
                            dice.OneIn(2) ? InputSet{} : InputSet{1}, tolerance));
}

TEST(OpenclKernelsTest, DivisorsAreExactAtTheEdges) {
  Dice dice(1);
  for (int round = 0; round < 100'000; ++round) {
    const int64_t value = dice.Between(1, int64_t{1} << dice.Between(0, 30));
    const opencl::Divisor divisor = opencl::DivisorOf(value);
    const int64_t multiple = dice.Between(1, INT32_MAX / value) * value;
    for (const int64_t n : {int64_t{0}, multiple - 1, multiple, int64_t{INT32_MAX}}) {
      const auto sum = static_cast<uint32_t>((n * divisor.multiplier >> 32) + n);
      ASSERT_EQ(sum >> divisor.shift, n / value) << n << " / " << value;
    }
  }
}

class OpenclProductTest : public ::testing::TestWithParam<std::string> {};

TEST_P(OpenclProductTest, WholeAndSplitProductsAgree) {
  for (const std::string& method : {"whole " + GetParam(), "split 2 " + GetParam()}) {
    const Opened opened(SettingMap{{"method", method}});
    Dice dice(2);
    for (int round = 0; round < 40; ++round) {
      CheckConv(opened, dice, dice.Pick({1, 1, 2, 3}), dice.Pick({2, 3, 4, 7, 16, 20}),
                dice.Pick({1, 4, 6, 8, 33, 72}));
      CheckMatMul(opened, dice);
    }
    EXPECT_THAT(opened.steps(), HasSubstr(method));
  }
}

INSTANTIATE_TEST_SUITE_P(, OpenclProductTest,
                         ::testing::Values("direct 1x4 group 64", "direct 4x4 group 128",
                                           "direct 4x8 group 256", "tiled 4x4 group 64",
                                           "tiled 4x4 group 256", "tiled 8x8 group 64"));

TEST(OpenclKernelsTest, ProductsOfExtremeDepthAgree) {
  Dice dice(3);
  for (const int64_t depth : {0, 40'001}) {
    EXPECT_TRUE(
        Usual().Agrees({"MatMul"}, {Floats(dice, {5, depth}), Floats(dice, {depth, 3})}, {}, 1e-4));
  }
}

TEST(OpenclKernelsTest, GemmAgrees) {
  Dice dice(4);
  for (int flags = 0; flags < 8; ++flags) {
    const Attributes attributes = {
        {"transA", flags & 1}, {"transB", flags >> 1 & 1}, {"alpha", 0.5f}, {"beta", 2.0f}};
    EXPECT_TRUE(Usual().Agrees({"Gemm", attributes},
                               {Floats(dice, (flags & 1) != 0 ? Shape{8, 5} : Shape{5, 8}),
                                Floats(dice, (flags & 2) != 0 ? Shape{12, 8} : Shape{8, 12}),
                                Floats(dice, BroadcastingTo(dice, {5, 12}))},
                               (flags & 4) != 0 ? InputSet{1, 2} : InputSet{}));
  }
}

TEST(OpenclKernelsTest, DepthwiseConvolutionsAgree) {
  for (const char* method : {"depthwise 1x4", "depthwise 4x4"}) {
    const Opened opened(SettingMap{{"method", method}});
    Dice dice(5);
    for (int round = 0; round < 60; ++round) {
      CheckConv(opened, dice, dice.Pick({2, 4, 7, 16}), 1, dice.Pick({1, 1, 2, 8}));
    }
    EXPECT_THAT(opened.steps(), HasSubstr(method));
  }
}

TEST(OpenclKernelsTest, TransposedConvolutionsAgree) {
  Dice dice(6);
  for (int round = 0; round < 40; ++round) {
    RandomWindow window(dice, true);
    const int64_t groups = dice.Between(1, 3);
    const int64_t depth = groups * dice.Pick({1, 3, 4});
    const int64_t columns = dice.Pick({1, 2, 8});
    window.attributes.Set("group", groups);
    EXPECT_TRUE(Usual().Agrees(
        {"ConvTranspose", window.attributes},
        {Floats(dice, Joined({dice.Between(1, 2), depth}, window.input)),
         Floats(dice, Joined({depth, columns}, window.kernel)), Floats(dice, {groups * columns})},
        dice.OneIn(3) ? InputSet{} : InputSet{1, 2}));
  }
}

TEST(OpenclKernelsTest, PoolsAgree) {
  Dice dice(7);
  for (int round = 0; round < 150; ++round) {
    RandomWindow window(dice, true);
    const bool averages = dice.OneIn(2);
    window.attributes.Set("ceil_mode", dice.Between(0, 1));
    if (averages) window.attributes.Set("count_include_pad", dice.Between(0, 1));
    const Shape shape = Joined({dice.Between(1, 2), dice.Pick({1, 4, 6})}, window.input);
    EXPECT_TRUE(Usual().Agrees({averages ? "AveragePool" : "MaxPool", window.attributes},
                               {Floats(dice, shape)}));
  }
}

TEST(OpenclKernelsTest, ResizesAgree) {
  Dice dice(8);
  for (int round = 0; round < 150; ++round) {
    const Shape shape = RandomShape(dice, dice.Between(1, 4));
    Shape sizes = shape;
    for (int64_t& size : sizes) size = dice.OneIn(2) ? size : dice.Between(1, 11);
    const std::string mode = dice.Pick({"nearest", "linear", "cubic"});
    const Attributes attributes = {
        {"mode", mode},
        {"coordinate_transformation_mode",
         std::string(
             dice.Pick({"half_pixel", "asymmetric", "align_corners", "tf_crop_and_resize"}))},
        {"antialias", mode == "nearest" ? 0 : dice.Between(0, 1)},
        {"extrapolation_value", 7.0f}};
    std::vector<float> region(shape.size(), -0.25f);
    region.resize(2 * shape.size(), 0.75f);
    EXPECT_TRUE(Usual().Agrees({"Resize", attributes},
                               {Floats(dice, shape), Tensor::Vector(region), {}, Int64s(sizes)},
                               {1, 3}));
  }
}

TEST(OpenclKernelsTest, LinesAgreeInTeamsAndAlone) {
  for (const char* method : {"teams group 64", "teams group 256", "alone group 128"}) {
    const Opened opened(SettingMap{{"method", method}});
    Dice dice(9);
    for (int round = 0; round < 100; ++round) {
      Shape shape = RandomShape(dice, dice.Between(1, 4));
      const int64_t axis = dice.Between(0, std::ssize(shape) - 1);
      shape[axis] = dice.Pick({1, 2, 9, 40, 300, 4100});
      Ints axes = {axis};
      for (int64_t other = 0; other < std::ssize(shape); ++other) {
        if (other != axis && dice.OneIn(3)) axes.push_back(other);
      }
      const char* op = dice.Pick({"ReduceSum", "ReduceMean", "ReduceMax", "ReduceMin", "ReduceProd",
                                  "ReduceSumSquare", "ReduceL2", "ReduceLogSumExp"});
      const Tensor x = op == std::string("ReduceProd") ? Floats(dice, shape, 0.999, 1.001)
                                                       : Floats(dice, shape, -3, 4);
      EXPECT_TRUE(
          opened.Agrees({op, {{"keepdims", dice.Between(0, 1)}}}, {x, Int64s(axes)}, {1}, 1e-4));
      EXPECT_TRUE(opened.Agrees({dice.Pick({"Softmax", "LogSoftmax"}), {{"axis", axis}}}, {x}));
      const Shape row(shape.begin() + axis, shape.end());
      const Tensor spread = Floats(dice, shape, -3, 4);
      const Tensor scale = Floats(dice, dice.OneIn(4) ? BroadcastingTo(dice, row) : row);
      EXPECT_TRUE(opened.Agrees({"LayerNormalization", {{"axis", axis}}},
                                {spread, scale, Floats(dice, row)}, {1, 2}, 1e-4));
      EXPECT_TRUE(opened.Agrees({"RMSNormalization", {{"axis", axis}}}, {spread, scale}, {}, 1e-4));
    }
    EXPECT_THAT(opened.steps(), HasSubstr(method));
  }
}

TEST(OpenclKernelsTest, ReductionsOfNothingAndOfNanAgree) {
  Dice dice(10);
  Tensor special = Floats(dice, {3, 300}, 0.9, 1.1);
  special.mutable_data<float>()[77] = kNan;
  special.mutable_data<float>()[400] = -kInfinity;
  for (const char* op : {"ReduceSum", "ReduceMean", "ReduceMax", "ReduceMin", "ReduceProd"}) {
    EXPECT_TRUE(Usual().Agrees({op}, {Floats(dice, {2, 0, 3}), Int64s({1})}, {1}));
    EXPECT_TRUE(Usual().Agrees({op}, {special, Int64s({1})}, {1}));
    EXPECT_TRUE(Usual().Agrees({op, {{"noop_with_empty_axes", 1}}}, {special}));
  }
  EXPECT_TRUE(Usual().Agrees({"Softmax"}, {special}));
}

TEST(OpenclKernelsTest, NormalisationsByChannelAgree) {
  Dice dice(11);
  const Tensor x = Floats(dice, {2, 6, 5, 7});
  const auto vector = [&] { return Floats(dice, {6}, 0.5, 1); };
  EXPECT_TRUE(Usual().Agrees({"BatchNormalization"}, {x, vector(), vector(), vector(), vector()}));
  EXPECT_TRUE(Usual().Agrees({"InstanceNormalization"}, {x, vector(), vector()}, {1, 2}));
  EXPECT_TRUE(Usual().Agrees({"GroupNormalization", {{"num_groups", 3}}}, {x, vector(), vector()}));
}

TEST(OpenclKernelsTest, FunctionsAgreeOnOrdinaryAndSpecialValues) {
  Dice dice(12);
  for (const char* op : {"Abs",      "Atan",  "Ceil",        "Celu",           "Cos",
                         "Elu",      "Erf",   "Exp",         "Floor",          "Gelu",
                         "Log",      "Mish",  "HardSigmoid", "HardSwish",      "LeakyRelu",
                         "Neg",      "Relu",  "Round",       "Reciprocal",     "Selu",
                         "Sigmoid",  "Sign",  "Sin",         "Softplus",       "Sqrt",
                         "Softsign", "Swish", "Tanh",        "ThresholdedRelu"}) {
    EXPECT_TRUE(Usual().Agrees({op}, {Floats(dice, {203}, -6, 6)}));
    for (const float x : {kNan, kInfinity, -kInfinity, 0.0f, 2.5f, 80.0f, -200.0f}) {
      EXPECT_TRUE(Usual().Agrees({op}, {Tensor::Scalar(x)})) << " of " << x;
    }
  }
  EXPECT_TRUE(Usual().Agrees({"Gelu", {{"approximate", "tanh"}}}, {Floats(dice, {203}, -6, 6)}));
  for (const char* op : {"Max", "Min"}) {
    EXPECT_TRUE(Usual().Agrees(
        {op}, {Tensor::Vector<float>({kNan, 1, 3}), Tensor::Vector<float>({2, kNan, -kInfinity})}));
  }
  const Tensor x = Tensor::Vector<float>({kNan, -1, 0.25f, 3});
  EXPECT_TRUE(Usual().Agrees({"Clip"}, {x, Tensor::Scalar(0.0f), Tensor::Scalar(1.0f)}, {1}));
  EXPECT_TRUE(Usual().Agrees({"Clip"}, {x, {}, Tensor::Scalar(1.0f)}));
}

TEST(OpenclKernelsTest, BroadcastingAgrees) {
  Dice dice(13);
  for (int round = 0; round < 300; ++round) {
    const Shape shape = RandomShape(dice, dice.Between(0, 6));
    EXPECT_TRUE(Usual().Agrees({dice.Pick({"Add", "Sub", "Mul", "Div", "Max", "Min", "Pow"})},
                               {Floats(dice, BroadcastingTo(dice, shape), 0.5, 2),
                                Floats(dice, BroadcastingTo(dice, shape), 0.5, 2)},
                               dice.Pick({InputSet{}, InputSet{0}, InputSet{1}})));
  }
}

TEST(OpenclKernelsTest, CopiesAreExact) {
  Dice dice(14);
  const auto exact = [](const NodeSpec& spec, const std::vector<std::optional<Tensor>>& inputs,
                        size_t outputs = 1) {
    EXPECT_TRUE(Usual().Agrees(spec, inputs, {1, 2, 3, 4}, 0, outputs));
  };
  for (int round = 0; round < 50; ++round) {
    const Shape shape = RandomShape(dice, dice.Between(1, 5));
    const int64_t axis = dice.Between(0, std::ssize(shape) - 1);
    const Tensor x = Floats(dice, shape);
    Ints order(shape.size());
    std::iota(order.begin(), order.end(), 0);
    std::shuffle(order.begin(), order.end(), dice.engine);
    exact({"Transpose", {{"perm", order}}}, {x});
    exact({"Slice"},
          {x, Int64s({-1}), Int64s({-9}), Int64s({axis}), Int64s({dice.Pick({-1, -2})})});
    exact({"Split", {{"axis", axis}}}, {x, Int64s({1, 0, shape[axis] - 1})}, 3);
    exact({"Expand"}, {Floats(dice, BroadcastingTo(dice, shape)), Int64s(shape)});
    exact({"Tile"}, {x, Int64s(Ints(shape.size(), 2))});
    exact({"Gather", {{"axis", axis}}}, {x, Int64s({0, -1, -1, dice.Between(0, shape[axis] - 1)})});
    exact({"Reshape"}, {x, Int64s({-1})});
    Ints pads(2 * shape.size());
    for (int64_t& pad : pads) pad = dice.Between(0, 2);
    exact({"Pad", {{"mode", std::string(dice.Pick({"constant", "edge", "wrap"}))}}},
          {x, Int64s(pads), Tensor::Scalar(3.0f)});
    std::vector<std::optional<Tensor>> parts(dice.Between(2, 20));
    for (std::optional<Tensor>& part : parts) {
      Shape part_shape = shape;
      part_shape[axis] = dice.Between(0, 4);
      part = Floats(dice, part_shape);
    }
    exact({"Concat", {{"axis", axis}}}, parts);
  }
  exact({"DepthToSpace", {{"blocksize", 2}}}, {Floats(dice, {2, 8, 3, 5})});
}

TEST(OpenclKernelsTest, AGatherOutOfRangeIsRefused) {
  Dice dice(15);
  EXPECT_TRUE(IsRefused(
      RunNode({"Gather"}, {Floats(dice, {3, 2}), Int64s({0, 3, 1})}, 1, {1}, Usual().Options()),
      "index 3"));
}

TEST(OpenclKernelsTest, HalfStorageIsCloseButNotEqual) {
  constexpr double kTolerance = 4e-3;
  const Opened half({}, /*allow_fp16=*/true);
  Dice dice(16);
  for (int round = 0; round < 20; ++round) {
    CheckConv(half, dice, dice.Pick({1, 2}), dice.Pick({3, 16}), dice.Pick({3, 4}), kTolerance);
    CheckConv(half, dice, 6, 1, 1, kTolerance);
  }
  const Tensor x = Floats(dice, {3, 5000}, 20, 30);
  EXPECT_TRUE(half.Agrees({"Sub"}, {x, Floats(dice, {5000})}, {1}, kTolerance));
  // The sum is past the largest half.
  EXPECT_TRUE(half.Agrees({"ReduceMean"}, {x}, {}, kTolerance));
  EXPECT_FALSE(half.Agrees({"Neg"}, {x}));
}

}  // namespace
}  // namespace nnmux::testing
