#include <algorithm>

#include "kernels/registry.h"
#include "tests/support/dice.h"
#include "tests/support/run_node.h"

namespace nnmux::testing {
namespace {

using Build = std::function<Value*(Builder&, Value*)>;

// The element-wise steps that write more than `most` elements. Checks that the graph gives what its
// nodes give one by one.
int LargeElementwiseSteps(const Build& build, const Tensor& x, int64_t most) {
  Graph folded;
  Builder folder(folded, [](const Node& node) { return Registry::Builtin().Evaluate(node); });
  const Value* expected = build(folder, folder.Constant(x));
  if (!expected->constant) return -1;
  std::vector<StepReport> steps;
  const auto outputs = [&](Builder& builder, const Values& in) {
    return Values{build(builder, in[0])};
  };
  EXPECT_TRUE(Gives(RunBuilt(outputs, {x}, {.profile = &steps}), {*expected->constant}));
  return std::count_if(steps.begin(), steps.end(), [&](const StepReport& step) {
    const Operator* op = FindOperator(step.op);
    return (step.op == "nnmux::Elementwise" || (op != nullptr && op->elementwise)) &&
           ElementCount(step.output_shapes[0]) > most;
  });
}

TEST(MathShrink, ActivatesOnlyTheExtremes) {
  Dice dice(1);
  const Tensor x = RandomTensor(dice.engine, ElementType::kFloat32, {2, 20, 20});
  for (const char* activation : {"Gelu", "Swish", "Mish"}) {
    for (const Shape& bias_shape : {Shape{20, 1}, Shape{20}}) {
      // Where the sum stays below 0, the largest result comes from the smallest element.
      const Tensor bias = RandomTensor(dice.engine, ElementType::kFloat32, bias_shape, -4, 1);
      const auto build = [&](Builder& builder, Value* input) {
        Value* y = builder.Op(activation, {builder.Op("Add", {input, builder.Constant(bias)})});
        return builder.Op("ReduceMax", {y, builder.Int64s({2})});
      };
      EXPECT_EQ(LargeElementwiseSteps(build, x, 40), bias_shape.size() == 2 ? 0 : 1);
    }
  }
}

TEST(MathShrink, AppliesFunctionsToASmallTable) {
  Dice dice(2);
  const Tensor table = RandomTensor(dice.engine, ElementType::kFloat32, {3, 4});
  const Tensor indices = RandomTensor(dice.engine, ElementType::kInt64, {1, 4}, -3, 2);
  for (const Shape& bias_shape : {Shape{1, 1, 4}, Shape{4, 1}}) {
    const Tensor bias = RandomTensor(dice.engine, ElementType::kFloat32, bias_shape);
    const auto build = [&](Builder& builder, Value* input) {
      Value* rows = builder.Op("Gather", {builder.Constant(table), input});
      return builder.Op("Tanh", {builder.Op("Add", {rows, builder.Constant(bias)})});
    };
    EXPECT_EQ(LargeElementwiseSteps(build, indices, 0), bias_shape.size() == 3 ? 0 : 1);
  }
}

TEST(MathShrink, SquaresWhileReducing) {
  Dice dice(3);
  const auto build = [](Builder& builder, Value* x) {
    return builder.Op("ReduceMean", {builder.Op("Mul", {x, x}), builder.Int64s({0})});
  };
  EXPECT_EQ(
      LargeElementwiseSteps(build, RandomTensor(dice.engine, ElementType::kFloat32, {9, 5}), 5), 0);
}

}  // namespace
}  // namespace nnmux::testing
