// Inputs at the edges of what rewrite rules and the cutting of tasks assume.
#include "tests/support/run_node.h"

namespace nnmux::testing {
namespace {

using enum ElementType;

// Far too many for one task.
constexpr int64_t kLong = 200'000;

TEST(RuleEdges, ClipRefusesABoundWithMoreAxesThanItsInput) {
  const auto run = [](const Shape& bound) {
    return RunBuilt(
        [&](Builder& builder, const Values& inputs) {
          return Values{builder.Op("Clip", {builder.Transpose(inputs[0], {1, 0}),
                                            builder.Constant(Tensor::Of<float>(bound, {2}))})};
        },
        {Tensor::Of<float>({2, 2}, {1, 3, 4, 5})});
  };
  EXPECT_TRUE(Gives(run({1, 1}), {Tensor::Of<float>({2, 2}, {2, 4, 3, 5})}));
  EXPECT_TRUE(IsRefused(run({1, 1, 1}), "min has shape [1,1,1]"));
}

TEST(RuleEdges, RemovingANodeDropsEachOfItsUsesAndNoOther) {
  Graph graph;
  Builder builder(graph);
  Value* x = graph.AddInput("x", kFloat32);
  Value* y = graph.AddInput("y", kFloat32);
  Node* removed = builder.Op("Concat", {x, y, x, x}, {{"axis", 0}})->producer;
  Node* kept = builder.Op("Concat", {x, x, y}, {{"axis", 0}})->producer;
  graph.Remove(*removed);
  EXPECT_EQ(x->consumers, std::vector({kept, kept}));
  EXPECT_EQ(y->consumers, std::vector({kept}));
}

TEST(RuleEdges, ABranchThatIsInlinedAtLoadMayHoldFloat16) {
  const auto branch = std::make_shared<Graph>();
  branch->AddOutput(Builder(*branch).Op("Neg", {branch->AddInput("", kFloat16)}));
  Graph graph;
  Builder builder(graph);
  graph.AddOutput(builder.Op("If",
                             {builder.Scalar(kBool, 1), graph.AddInput("", kFloat16, Shape{})},
                             {{"then_branch", branch}, {"else_branch", branch}}));
  EXPECT_TRUE(Gives(RunGraph(std::move(graph), {Tensor::Scalar(kFloat16, 3)}),
                    {Tensor::Scalar(kFloat16, -3)}));
}

TEST(RuleEdges, AMeanOfIntegersDoesNotWrapBetweenPasses) {
  const Tensor input = Tensor::Of({4, 2, 5}, std::vector<int32_t>(40, 1 << 30));
  EXPECT_TRUE(Gives(RunNode({"ReduceMean", {{"axes", Ints{0, 2}}, {"keepdims", 0}}}, {input}),
                    {Tensor::Vector<int32_t>({1 << 30, 1 << 30})}, 0));
}

TEST(RuleEdges, ExtremesOfLongLinesAreFoundInSeveralTasks) {
  std::vector<float> values(2 * kLong);
  values[2 * 7] = values[2 * 150'000] = values[2 * 90'000 + 1] = 1;
  const Tensor input = Tensor::Of({kLong, 2}, values);
  std::vector<StepReport> profile;
  EXPECT_TRUE(Gives(RunNode({"ArgMax"}, {input}, 1, {}, {.profile = &profile}),
                    {Tensor::Of<int64_t>({1, 2}, {7, 90'000})}, 0));
  EXPECT_GE(profile.at(0).tasks, 8);
  EXPECT_TRUE(Gives(RunNode({"ArgMax", {{"select_last_index", 1}}}, {input}),
                    {Tensor::Of<int64_t>({1, 2}, {150'000, 90'000})}, 0));
  values[2 * 150'000] = 0;
  EXPECT_TRUE(
      Gives(RunNode({"Hardmax", {{"axis", 0}}}, {input}), {Tensor::Of({kLong, 2}, values)}));
}

TEST(RuleEdges, RunningTotalsCarryAcrossTasks) {
  std::vector<int32_t> expected(2 * kLong);
  for (int64_t at = 0; at < 2 * kLong; ++at)
    expected[at] = static_cast<int32_t>(kLong - 1 - at % kLong);
  const Tensor ones = Tensor::Of({2, kLong}, std::vector<int32_t>(2 * kLong, 1));
  EXPECT_TRUE(
      Gives(RunNode({"CumSum", {{"exclusive", 1}, {"reverse", 1}}}, {ones, Tensor::Scalar(1)}),
            {Tensor::Of({2, kLong}, expected)}, 0));
}

// float64 pools have a kernel of their own, which takes each window whole.
TEST(RuleEdges, LargeWindowsGiveTheSameOneAxisAtATime) {
  std::mt19937 random(1);
  const Tensor wide = RandomTensor(random, kFloat64, {1, 3, 61, 70});
  const Attributes window = {{"kernel_shape", Ints{50, 48}},
                             {"strides", Ints{7, 5}},
                             {"pads", Ints{3, 0, 1, 6}},
                             {"ceil_mode", 1}};
  std::vector<NodeSpec> pools = {
      {"MaxPool", window}, {"AveragePool", window}, {"AveragePool", window}};
  pools.back().attributes.Set("count_include_pad", 1);
  for (const NodeSpec& pool : pools) {
    const Tensor expected = RunNode(pool, {wide}).value()[0];
    std::vector<StepReport> profile;
    EXPECT_TRUE(Gives(
        RunNode(pool, {Tensor::Of(wide.shape(), wide.ToFloats())}, 1, {}, {.profile = &profile}),
        {Tensor::Of(expected.shape(), expected.ToFloats())}));
    EXPECT_EQ(std::ranges::count_if(
                  profile, [](const StepReport& step) { return step.op.ends_with("Pool"); }),
              2);
  }
}

}  // namespace
}  // namespace nnmux::testing
