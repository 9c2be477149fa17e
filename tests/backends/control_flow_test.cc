#include <gtest/gtest.h>

#include "tests/support/run_graph.h"

namespace nnmux::testing {
namespace {

using enum ElementType;
using Floats = std::vector<float>;

std::shared_ptr<const Graph> Subgraph(const std::vector<ElementType>& input_types,
                                      const std::function<Values(Builder&, const Values&)>& build) {
  auto graph = std::make_shared<Graph>();
  for (const ElementType type : input_types) graph->AddInput("", type);
  Builder builder(*graph);
  for (Value* output : build(builder, graph->inputs())) graph->AddOutput(output);
  EXPECT_TRUE(builder.ok()) << builder.status();
  return graph;
}

Values AddLoop(Builder& builder, Values inputs, int64_t carried,
               const std::function<Values(Builder&, const Values&)>& build_body) {
  std::vector<ElementType> types;
  for (const Value* input : inputs) types.push_back(input->type);
  const auto body = Subgraph(types, build_body);
  return builder.Add({"Loop", {{"body", body}, {"carried", carried}}, "loop"}, std::move(inputs),
                     body->outputs().size() - 1);
}

Tensor Bool(bool value) { return Tensor::Scalar(kBool, value ? 1 : 0); }

TEST(If, RunsOnlyTheChosenBranchWhateverTheOtherWouldMakeOfTheShapes) {
  const auto build = [](Builder& builder, const Values& in) {
    const auto doubled = Subgraph({kFloat32}, [](Builder& b, const Values& x) {
      return Values{b.Op("Concat", {x[0], x[0]}, {{"axis", 0}})};
    });
    const auto squared = Subgraph({kFloat32}, [](Builder& b, const Values& x) {
      return Values{b.Reshape(x[0], {2, 2})};
    });
    Value* chosen = builder.Op("If", in, {{"then_branch", doubled}, {"else_branch", squared}});
    return Values{builder.Op("Neg", {chosen})};
  };
  EXPECT_EQ(RunBuilt(build, {Bool(true), Tensor::Vector(Floats{1})}).value()[0],
            Tensor::Vector(Floats{-1, -1}));
  EXPECT_EQ(RunBuilt(build, {Bool(false), Tensor::Vector(Floats{1, 2, 3, 4})}).value()[0],
            Tensor::Of<float>({2, 2}, {-1, -2, -3, -4}));
  EXPECT_TRUE(
      absl::IsInvalidArgument(RunBuilt(build, {Bool(false), Tensor::Vector(Floats{1})}).status()));
}

// Fibonacci: the body passes an input on in another position, and scans it.
Values Fibonacci(Builder& builder, const Values& in) {
  return AddLoop(builder, {in[0], builder.Constant(Bool(true)), in[1], in[2]}, 2,
                 [](Builder& b, const Values& x) {
                   return Values{x[1], x[3], b.Op("Add", {x[2], x[3]}), x[2]};
                 });
}

TEST(Loop, CarriesAndScans) {
  const Tensor one = Tensor::Vector(Floats{1});
  const Tensors outputs =
      RunBuilt(Fibonacci, {Tensor::Scalar<int64_t>(5), one, one}, {.repeats = 3}).value();
  EXPECT_EQ(outputs[0], Tensor::Vector(Floats{8}));
  EXPECT_EQ(outputs[1], Tensor::Vector(Floats{13}));
  EXPECT_EQ(outputs[2], Tensor::Of<float>({5, 1}, {1, 1, 2, 3, 5}));
}

TEST(Loop, WithNoIterationGivesItsInputsAndEmptyScans) {
  const Tensor pair = Tensor::Vector(Floats{1, 2});
  const Tensors outputs = RunBuilt(Fibonacci, {Tensor::Scalar<int64_t>(0), pair, pair}).value();
  EXPECT_EQ(outputs[0], pair);
  EXPECT_EQ(outputs[2].shape(), (Shape{0, 2}));
}

Values Grow(Builder& builder, const Values& in, bool scan) {
  return AddLoop(
      builder, {builder.Scalar(kInt64, 100), builder.Constant(Bool(true)), in[0], in[1]}, 1,
      [&](Builder& b, const Values& x) {
        Value* longer = b.Op("Concat", {x[2], x[3]}, {{"axis", 0}});
        Values outputs = {b.Op("Less", {b.Op("Size", {longer}), b.Scalar(kInt64, 4)}), longer};
        if (scan) outputs.push_back(longer);
        return outputs;
      });
}

TEST(Loop, LetsCarriedValuesGrowUntilItsConditionFails) {
  const auto build = [](Builder& builder, const Values& in) { return Grow(builder, in, false); };
  EXPECT_EQ(RunBuilt(build, {Tensor::Vector(Floats{}), Tensor::Vector(Floats{7})}).value()[0],
            Tensor::Vector(Floats{7, 7, 7, 7}));
}

TEST(Loop, RefusesScansThatChangeShape) {
  const auto build = [](Builder& builder, const Values& in) { return Grow(builder, in, true); };
  EXPECT_EQ(
      RunBuilt(build, {Tensor::Vector(Floats{}), Tensor::Vector(Floats{7})}).status().message(),
      "node 'loop' (Loop): a scan output has shape [2] in iteration 1, expected [1]");
}

TEST(Loop, NestsAndFeedsShapes) {
  // The sum, over i < 5, of 0 + 1 + ... + (i - 1), once by an inner loop and once by a Range.
  const auto build = [](Builder& builder, const Values& in) {
    Value* zero = builder.Scalar(kInt64, 0);
    return AddLoop(
        builder, {in[0], builder.Constant(Bool(true)), zero, zero}, 2,
        [](Builder& b, const Values& x) {
          Value* looped = AddLoop(b, {x[0], x[1], x[2]}, 1, [](Builder& inner, const Values& y) {
            return Values{y[1], inner.Op("Add", {y[2], y[0]})};
          })[0];
          Value* range = b.Op("Range", {b.Scalar(kInt64, 0), x[0], b.Scalar(kInt64, 1)});
          return Values{x[1], looped,
                        b.Op("Add", {x[3], b.Op("ReduceSum", {range}, {{"keepdims", 0}})})};
        });
  };
  const Tensors outputs = RunBuilt(build, {Tensor::Scalar<int64_t>(5)}, {.repeats = 2}).value();
  EXPECT_EQ(outputs[0], Tensor::Scalar<int64_t>(10));
  EXPECT_EQ(outputs[1], Tensor::Scalar<int64_t>(10));
}

TEST(RepeatedIndexing, IsDoneOnceButOnlyWhereEqual) {
  const auto build = [](Builder& builder, const Values& x) {
    const auto places = [&](float bound) {
      return builder.Op("NonZero",
                        {builder.Op("Greater", {x[0], builder.Constant(Tensor::Scalar(bound))})});
    };
    const auto joined = [&](int axis) {
      return builder.Op("Concat", {places(1), places(1)}, {{"axis", axis}});
    };
    return Values{joined(0), joined(1), places(2), places(2)};
  };
  std::vector<StepReport> steps;
  const absl::StatusOr<Tensors> results =
      RunBuilt(build, {Tensor::Vector<float>({0, 2, 3})}, {.profile = &steps});
  const Tensor last = Tensor::Of<int64_t>({1, 1}, {2});
  ASSERT_TRUE(results.ok()) << results.status();
  EXPECT_EQ(*results, (Tensors{Tensor::Of<int64_t>({2, 2}, {1, 2, 1, 2}),
                               Tensor::Of<int64_t>({1, 4}, {1, 2, 1, 2}), last, last}));
  const auto compares = [](const StepReport& step) { return step.op == "Greater"; };
  EXPECT_EQ(std::count_if(steps.begin(), steps.end(), compares), 2);
}

}  // namespace
}  // namespace nnmux::testing
