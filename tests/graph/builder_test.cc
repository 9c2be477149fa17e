#include "graph/builder.h"

#include <gtest/gtest.h>

#include "graph/rewrite/neutral.h"
#include "kernels/registry.h"

namespace nnmux {
namespace {

class BuilderTest : public ::testing::Test {
 protected:
  std::string ErrorOf(NodeSpec spec, const Values& inputs, size_t outputs = 1) {
    Builder builder(graph_);
    spec.name = "n";
    builder.Add(std::move(spec), inputs, outputs);
    return std::string(builder.status().message());
  }

  std::vector<std::string> Simplified(Value* output) {
    graph_.AddOutput(output);
    const auto evaluate = [](const Node& node) { return Registry::Builtin().Evaluate(node); };
    EXPECT_TRUE(ApplyNeutralRules(graph_, evaluate).ok());
    std::vector<std::string> operators;
    for (const Node* node : graph_.Nodes()) operators.push_back(node->op);
    return operators;
  }

  Graph graph_;
  Value* x_ = graph_.AddInput("x", ElementType::kFloat32, Shape{2, 3});
  Builder builder_{graph_};
};

TEST_F(BuilderTest, ErrorsNameTheNodeAndWhatWasExpected) {
  EXPECT_EQ(ErrorOf({"Relu"}, {x_, x_}), "node 'n' (Relu): has 2 inputs, expected 1");
  EXPECT_EQ(ErrorOf({"Relu"}, {x_}, 2), "node 'n' (Relu): has 2 outputs, expected 1");
  EXPECT_EQ(ErrorOf({"MatMul"}, {nullptr, x_}), "node 'n' (MatMul): input 0 is missing");
  EXPECT_EQ(ErrorOf({"Relu", {{"slope", 1}}}, {x_}),
            "node 'n' (Relu): attribute 'slope' is not supported");
  EXPECT_EQ(ErrorOf({"Softmax", {{"axis", 1.0f}}}, {x_}),
            "node 'n' (Softmax): attribute 'axis' is a float, expected an integer");
  EXPECT_EQ(ErrorOf({"Add"}, {x_, builder_.Reshape(x_, {6})}),
            "node 'n' (Add): shapes [2,3] and [6] do not broadcast");
}

TEST_F(BuilderTest, KeepsTheFirstError) {
  builder_.Op("Relu", {builder_.Op("Neg", {})});
  EXPECT_EQ(builder_.status().message(), "node '' (Neg): has 0 inputs, expected 1");
}

TEST_F(BuilderTest, FoldsShapeArithmetic) {
  Value* count = builder_.Op("ReduceProd", {builder_.Op("Shape", {x_})});
  Value* flat = builder_.Op("Reshape", {x_, count});
  EXPECT_EQ(Simplified(flat), std::vector<std::string>{"Reshape"});
  EXPECT_EQ(graph_.outputs()[0]->shape, Shape{6});
}

TEST_F(BuilderTest, DropsWhatUndoesItself) {
  Value* value =
      builder_.Op("Transpose", {builder_.Op("Identity", {builder_.Op("Transpose", {x_})})});
  value = builder_.Reshape(builder_.Op("Flatten", {value}, {{"axis", 0}}), {2, 3});
  builder_.Op("Exp", {value});
  EXPECT_TRUE(Simplified(value).empty());
  EXPECT_EQ(graph_.outputs()[0], x_);
}

TEST_F(BuilderTest, KeepsAReversingSlice) {
  Value* reversed = builder_.Op("Slice", {x_, builder_.Int64s({-1}), builder_.Int64s({-9}),
                                          builder_.Int64s({1}), builder_.Int64s({-1})});
  EXPECT_EQ(Simplified(reversed), std::vector<std::string>{"Slice"});
}

}  // namespace
}  // namespace nnmux
