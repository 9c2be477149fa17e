// Small models that stand for a great deal of memory or time.
#include "graph/growth.h"

#include "backends/cpu/optimize.h"
#include "tests/support/run_node.h"

namespace nnmux::testing {
namespace {

using enum ElementType;

constexpr size_t kAllowance = 1 << 20;

Tensor Ones(const Shape& shape) {
  return Tensor::Of(shape, std::vector<float>(ElementCount(shape), 1));
}

// x plus 2^20 ones, which come from doubling a constant.
Values AddDoubledOnes(Builder& builder, const Values& inputs) {
  Value* ones = builder.Constant(Ones({1}));
  for (int times = 0; times < 20; ++times) ones = builder.Op("Concat", {ones, ones}, {{"axis", 0}});
  return {builder.Op("ReduceSum", {builder.Op("Add", {ones, inputs[0]})})};
}

TEST(Growth, FoldingLeavesToTheRunWhatWouldPassTheLimit) {
  Graph graph;
  Builder builder(graph);
  graph.AddOutput(AddDoubledOnes(builder, {graph.AddInput("x", kFloat32)})[0]);
  {
    const GrowthLimit limit(kAllowance);
    ASSERT_TRUE(OptimizeForCpu(graph).ok());
  }
  EXPECT_GT(WeightBytes(graph), kAllowance / 8);
  EXPECT_LE(WeightBytes(graph), kAllowance / 2);
  EXPECT_TRUE(Gives(RunGraph(std::move(graph), {Ones({1})}), {Tensor::Vector<float>({2 << 20})}));
}

TEST(Growth, OneWeightCannotBePackedWithoutEnd) {
  const auto run = [](int layers) {
    const GrowthLimit limit(kAllowance);
    return RunBuilt(
        [&](Builder& builder, Values values) {
          Value* weights = builder.Constant(Ones({128, 128}));
          for (int layer = 0; layer < layers; ++layer)
            values = {builder.Op("MatMul", {values[0], weights})};
          return values;
        },
        {Ones({128})});
  };
  EXPECT_TRUE(Gives(run(2), {Tensor::Vector(std::vector<float>(128, 128 * 128))}));
  EXPECT_TRUE(IsRefused(run(100), "grow by more than 1 MiB"));
}

TEST(Growth, TablesOfKernelsCount) {
  const GrowthLimit limit(kAllowance);
  EXPECT_TRUE(IsRefused(
      RunNode({"Resize"}, {Ones({2}), std::nullopt, Tensor::Vector<float>({1e5})}, 1, {2}),
      "grow by more than 1 MiB"));
}

TEST(Growth, LongWorkIsNotDoneAtLoad) {
  Graph graph;
  Builder builder(graph);
  graph.AddOutput(builder.Op("LpPool", {builder.Constant(Ones({1, 1, 1 << 18}))},
                             {{"kernel_shape", Ints{1 << 17}}}));
  ASSERT_TRUE(OptimizeForCpu(graph).ok());
  ASSERT_NE(graph.first(), nullptr);
  EXPECT_EQ(graph.first()->op, "LpPool");
}

TEST(Growth, ManyShortFoldsAreLeftToTheRunOnceTheyAddUp) {
  Graph graph;
  Builder builder(graph);
  Value* sum = builder.Constant(Ones({1 << 15}));
  for (int times = 0; times < 100; ++times)
    sum = builder.Op("Add", {sum, builder.Scalar(kFloat32, 1)});
  graph.AddOutput(builder.Op("ReduceMax", {sum}));
  {
    const GrowthLimit limit(kAllowance);
    ASSERT_EQ(OptimizeForCpu(graph), absl::OkStatus());
  }
  EXPECT_NE(graph.first(), nullptr);
  EXPECT_TRUE(Gives(RunGraph(std::move(graph), {}), {Tensor::Vector<float>({101})}));
}

TEST(Growth, WorkThatKeepsNothingIsLimitedToo) {
  const GrowthLimit limit(kAllowance);
  Graph graph;
  Builder builder(graph);
  Value* input = graph.AddInput("x", kFloat32);
  for (int times = 0; times < 100 && builder.ok(); ++times) {
    Ones({1 << 15});
    builder.Op("Neg", {input});
  }
  EXPECT_TRUE(IsRefused(builder.status(), "more than 8 ms of work"));
}

TEST(Growth, MemoryOfOneTaskIsLimited) {
  const auto build = [](Builder& builder, const Values& inputs) {
    Value* image = builder.Op("Expand", {inputs[0], builder.Int64s({1, 8, 3, 5'000'000})});
    image = builder.Op("Conv", {image, builder.Constant(Ones({8, 1, 3, 3}))}, {{"group", 8}});
    return Values{builder.Op("Sigmoid", {image})};
  };
  EXPECT_TRUE(IsRefused(RunBuilt(build, {Ones({1})}), "one task needs 305 MiB"));
}

TEST(Growth, InputsOfANodeAreLimited) {
  const auto run = [](size_t count) {
    return RunBuilt(
        [&](Builder& builder, const Values& inputs) {
          return Values{builder.Op("Concat", Values(count, inputs[0]), {{"axis", 0}})};
        },
        {Ones({1})});
  };
  EXPECT_TRUE(Gives(run(16'384), {Ones({16'384})}));
  EXPECT_TRUE(IsRefused(run(16'385), "16385 inputs, over the limit"));
}

}  // namespace
}  // namespace nnmux::testing
