#include <gtest/gtest.h>

#include "tests/reference/spatial.h"
#include "tests/support/dice.h"
#include "tests/support/run_node.h"

namespace nnmux::testing {
namespace {

using enum ElementType;

Tensor Zeros(Shape shape, ElementType type = kFloat32) {
  return *Tensor::Allocate(type, std::move(shape));
}

// Appends the spatial extents to `shape`. Some windows cover only padding.
Attributes RandomWindow(Dice& dice, Shape& shape) {
  const int64_t axes = dice.Between(1, 3);
  Ints kernel;
  Ints strides;
  Ints dilations;
  Ints pads(2 * axes);
  for (int64_t axis = 0; axis < axes; ++axis) {
    kernel.push_back(dice.Between(1, 4));
    strides.push_back(dice.Between(1, 3));
    dilations.push_back(dice.Pick({1, 1, 2, 3}));
    pads[axis] = dice.Between(0, 2);
    pads[axes + axis] = dice.Between(0, 2);
    const int64_t least = (kernel[axis] - 1) * dilations[axis] + 1 - pads[axis] - pads[axes + axis];
    shape.push_back(std::max<int64_t>(least, 1) + dice.Between(0, 12 / axes / axes + 1));
  }
  return {{"kernel_shape", kernel},
          {"strides", strides},
          {"dilations", dilations},
          {"pads", pads},
          {"ceil_mode", dice.Between(0, 1)}};
}

void CheckRandomPools(const std::string& op, ElementType type, size_t outputs, const char* option,
                      int64_t most) {
  for (uint32_t seed = 0; seed < 60; ++seed) {
    SCOPED_TRACE(Cat(op, " of ", Name(type), ", seed ", seed));
    Dice dice(seed);
    Shape shape = {dice.Between(1, 2), dice.Pick({1, 3, 4, 7, 16, 19, 33, 64, 70})};
    Attributes attributes = RandomWindow(dice, shape);
    attributes.Set(option, dice.Between(op == "LpPool" ? 1 : 0, most));
    const Tensor input = RandomTensor(dice.engine, type, shape, type == kUint8 ? 0 : -128,
                                      type == kUint8 ? 255 : 127);
    Tensors expected = reference::Pool(op, input, attributes);
    expected.erase(expected.begin() + outputs, expected.end());
    ForEachSimdTarget([&] {
      EXPECT_TRUE(
          Gives(RunNode({op, attributes}, {input}, outputs), expected, op == "MaxPool" ? 0 : 1e-5));
    });
  }
}

TEST(PoolTest, MaxPoolMatchesReference) {
  for (const ElementType type : {kFloat32, kInt8, kUint8}) {
    CheckRandomPools("MaxPool", type, 1, "storage_order", 1);
  }
}

TEST(PoolTest, MaxPoolIndicesMatchReference) {
  for (const ElementType type : {kFloat32, kUint8})
    CheckRandomPools("MaxPool", type, 2, "storage_order", 1);
}

TEST(PoolTest, AveragePoolMatchesReference) {
  for (const ElementType type : {kFloat32, kFloat64}) {
    CheckRandomPools("AveragePool", type, 1, "count_include_pad", 1);
  }
}

TEST(PoolTest, LongRowsArePooledInTheirPlanes) {
  int planar = 0;
  for (uint32_t seed = 0; seed < 80; ++seed) {
    SCOPED_TRACE(seed);
    Dice dice(seed);
    const std::string op = seed % 2 == 0 ? "MaxPool" : "AveragePool";
    Shape shape = {dice.Between(1, 2), dice.Between(1, 3)};
    Attributes attributes = RandomWindow(dice, shape);
    shape.back() += dice.Pick({15, 32, 63, 130, 700});
    if (op == "AveragePool") attributes.Set("count_include_pad", dice.Between(0, 1));
    const Tensor input = RandomTensor(dice.engine, kFloat32, shape);
    const Tensor expected = reference::Pool(op, input, attributes)[0];
    std::vector<StepReport> steps;
    ForEachSimdTarget([&] {
      EXPECT_TRUE(
          Gives(RunNode({op, attributes}, {input}, 1, {}, {.threads = 3, .profile = &steps}),
                {expected}, op == "MaxPool" ? 0 : 1e-5));
    });
    planar += steps.back().op == op ? 1 : 0;
  }
  EXPECT_GT(planar, 20);
}

TEST(PoolTest, LpPoolMatchesReference) { CheckRandomPools("LpPool", kFloat32, 1, "p", 3); }

TEST(PoolTest, GlobalPoolsCoverTheWholeImage) {
  Dice dice(1);
  for (const Ints& extents : {Ints{9}, Ints{5, 7}, Ints{2, 3, 4}}) {
    Shape shape = {2, 19};
    shape.insert(shape.end(), extents.begin(), extents.end());
    const Tensor input = RandomTensor(dice.engine, kFloat32, shape);
    for (const char* op : {"AveragePool", "MaxPool"}) {
      EXPECT_TRUE(Gives(RunNode({Cat("Global", op)}, {input}),
                        {reference::Pool(op, input, {{"kernel_shape", extents}})[0]}));
    }
    for (const int64_t p : {1, 2, 3}) {
      EXPECT_TRUE(Gives(RunNode({"GlobalLpPool", {{"p", p}}}, {input}),
                        reference::Pool("LpPool", input, {{"kernel_shape", extents}, {"p", p}})));
    }
  }
}

TEST(PoolTest, HugeWindowsCostOnlyWhatTheyCover) {
  constexpr int64_t kHuge = 1 << 29;
  const Attributes attributes = {{"kernel_shape", Ints(3, kHuge)},
                                 {"strides", Ints(3, kHuge)},
                                 {"pads", Ints{0, 0, 0, kHuge - 1, kHuge - 1, kHuge - 2}}};
  EXPECT_TRUE(
      Gives(RunNode({"AveragePool", attributes}, {Tensor::Of<float>({1, 1, 1, 1, 2}, {1, 3})}),
            {Tensor::Of<float>({1, 1, 1, 1, 1}, {2})}));
}

TEST(PoolTest, TakesEmptyTensors) {
  const Attributes attributes = {{"kernel_shape", Ints{2}}, {"pads", Ints{1, 1}}};
  EXPECT_TRUE(Gives(RunNode({"MaxPool", attributes}, {Zeros({0, 3, 4})}), {Zeros({0, 3, 5})}));
  EXPECT_TRUE(Gives(RunNode({"AveragePool", attributes}, {Zeros({1, 3, 0})}), {Zeros({1, 3, 1})}));
}

TEST(PoolTest, RefusesBadAttributesAndShapes) {
  const auto run = [](const char* op, Attributes attributes) {
    return RunNode({op, std::move(attributes)}, {Zeros({1, 2, 4, 4})});
  };
  const Attribute kernel = {"kernel_shape", Ints{2, 2}};
  EXPECT_TRUE(IsRefused(run("MaxPool", {}), "'kernel_shape' is missing"));
  EXPECT_TRUE(IsRefused(run("MaxPool", {{"kernel_shape", Ints{5, 1}}}), "does not fit"));
  EXPECT_TRUE(IsRefused(run("MaxPool", {kernel, {"strides", Ints{0, 1}}}), "'strides'"));
  EXPECT_TRUE(IsRefused(run("MaxPool", {kernel, {"storage_order", 2}}), "'storage_order' is 2"));
  EXPECT_TRUE(IsRefused(run("LpPool", {kernel, {"p", 0}}), "'p' is 0"));
  EXPECT_TRUE(IsRefused(run("LpPool", {{"kernel_shape", Ints{2}}}), "expected rank 3"));
  EXPECT_TRUE(IsRefused(run("AveragePool", {{"kernel_shape", Ints(4, 1)}}), "at most 3"));
  EXPECT_FALSE(run("MaxPool", {{"kernel_shape", Ints{2}}}).ok());
}

TEST(MaxUnpoolTest, PutsValuesAtTheirIndices) {
  const NodeSpec unpool = {"MaxUnpool", {{"kernel_shape", Ints{2}}, {"strides", Ints{2}}}};
  const Tensor values = Tensor::Of<float>({1, 1, 2}, {5, 7});
  const auto at = [](int64_t first, int64_t second) {
    return Tensor::Of<int64_t>({1, 1, 2}, {first, second});
  };
  EXPECT_TRUE(
      Gives(RunNode(unpool, {values, at(1, 2)}), {Tensor::Of<float>({1, 1, 4}, {0, 5, 7, 0})}));
  EXPECT_TRUE(Gives(RunNode(unpool, {values, at(4, 4), Tensor::Vector(Ints{1, 1, 5})}),
                    {Tensor::Of<float>({1, 1, 5}, {0, 0, 0, 0, 7})}));
  EXPECT_TRUE(IsRefused(RunNode(unpool, {values, at(0, 4)}), "'I' holds 4, expected 0 to 3"));
  EXPECT_TRUE(IsRefused(RunNode(unpool, {values, at(-1, 0)}), "'I' holds -1"));
  EXPECT_TRUE(IsRefused(RunNode(unpool, {values, Zeros({1, 1, 3}, kInt64)}), "'I' is [1,1,3]"));
}

}  // namespace
}  // namespace nnmux::testing
