// Each graph runs twice: as it is, and with every value made an output, which keeps its nodes
// apart.
#include <gtest/gtest.h>

#include "absl/strings/str_join.h"
#include "tests/support/dice.h"
#include "tests/support/run_node.h"

namespace nnmux::testing {
namespace {

using Build = std::function<Value*(Builder&, const Values&)>;

class DenseFusionTest : public ::testing::Test {
 protected:
  Tensor Random(Shape shape, double low = -1) {
    return RandomTensor(dice_.engine, ElementType::kFloat32, std::move(shape), low);
  }
  Value* Weights(Builder& builder, Shape shape, double low = -1) {
    return builder.Constant(Random(std::move(shape), low));
  }

  // Returns the operators that ran, but for those that only move data.
  std::string Check(const std::vector<Shape>& shapes, const Build& build) {
    Tensors inputs;
    Graph graph;
    for (const Shape& shape : shapes) {
      inputs.push_back(Random(shape));
      graph.AddInput("", ElementType::kFloat32);
    }
    Builder builder(graph);
    graph.AddOutput(build(builder, graph.inputs()));
    EXPECT_TRUE(builder.ok()) << builder.status();
    Graph apart = graph.Clone();
    for (const Node* node : apart.Nodes()) apart.AddOutput(node->output());
    const absl::StatusOr<Tensors> expected = RunGraph(std::move(apart), inputs);
    if (!expected.ok()) return expected.status().ToString();

    std::vector<StepReport> profile;
    ForEachSimdTarget([&] {
      EXPECT_TRUE(
          Gives(RunGraph(graph.Clone(), inputs, {.profile = &profile}), {expected->front()}, 3e-5));
    });
    std::vector<std::string> names;
    copies_ = 0;
    for (const StepReport& step : profile) {
      const bool copies = step.op == "Transpose" || step.op.ends_with("Copy");
      copies_ += copies ? 1 : 0;
      if (!copies && step.op != "Reshape") names.push_back(step.op);
    }
    return absl::StrJoin(names, " ");
  }

  Value* Conv(Builder& builder, Value* x, const Shape& weights, int64_t groups = 1) {
    return builder.Op("Conv", {x, Weights(builder, weights), Weights(builder, {weights[0]})},
                      {{"group", groups}, {"pads", Ints(4, weights[2] / 2)}});
  }

  Value* BatchNorm(Builder& builder, Value* x, int64_t channels) {
    return builder.Op("BatchNormalization",
                      {x, Weights(builder, {channels}), Weights(builder, {channels}),
                       Weights(builder, {channels}), Weights(builder, {channels}, 0.5)});
  }

  Dice dice_{1};
  int copies_ = 0;
};

TEST_F(DenseFusionTest, EveryMethodTakesAResidualAndEveryActivation) {
  const std::vector<NodeSpec> activations = {{"Relu"},
                                             {"Clip"},
                                             {"Gelu"},
                                             {"Gelu", {{"approximate", "tanh"}}},
                                             {"HardSigmoid", {{"alpha", 0.3f}}},
                                             {"HardSwish"},
                                             {"LeakyRelu"},
                                             {"Sigmoid"},
                                             {"Swish", {{"alpha", 1.5f}}},
                                             {"Tanh"}};
  // Pointwise, direct, Winograd, and depthwise by lines and by pixels.
  for (const Shape& weights : {Shape{21, 21, 1, 1}, Shape{21, 7, 3, 3}, Shape{21, 21, 3, 3},
                               Shape{21, 1, 3, 3}, Shape{21, 1, 7, 7}}) {
    for (const NodeSpec& activation : activations) {
      for (const bool residual : {false, true}) {
        SCOPED_TRACE(Cat(ToString(weights), " ", activation.op));
        const auto build = [&](Builder& b, const Values& in) {
          Values operands = {Conv(b, in[0], weights, 21 / weights[1])};
          if (residual) operands[0] = b.Op("Add", {in[0], operands[0]});
          if (activation.op == "Clip") {
            operands.push_back(b.Constant(Tensor::Scalar(-1.0f)));
            operands.push_back(b.Constant(Tensor::Scalar(2.0f)));
          }
          return b.Add(activation, operands, 1)[0];
        };
        EXPECT_EQ(Check({{2, 21, 9, 10}}, build), "nnmux::Conv");
      }
    }
  }
}

TEST_F(DenseFusionTest, AnAddAfterTheActivationStaysAfterIt) {
  EXPECT_EQ(Check({{1, 8, 5, 5}},
                  [&](Builder& b, const Values& in) {
                    return b.Op("Add", {b.Op("Relu", {Conv(b, in[0], {8, 8, 1, 1})}), in[0]});
                  }),
            "nnmux::Conv Add");
}

TEST_F(DenseFusionTest, MatMulTakesBiasResidualAndActivation) {
  EXPECT_EQ(Check({{2, 7, 20}},
                  [&](Builder& b, const Values& in) {
                    Value* y = b.Op("MatMul", {in[0], Weights(b, {20, 20})});
                    y = b.Op("Add", {Weights(b, {1, 1, 20}), y});
                    return b.Op("Gelu", {b.Op("Add", {y, in[0]})});
                  }),
            "nnmux::MatMul");
}

TEST_F(DenseFusionTest, AProductWithAVectorHasNoColumnsToBias) {
  EXPECT_EQ(
      Check({{2, 7, 20}},
            [&](Builder& b, const Values& in) {
              return b.Op("Add", {b.Op("MatMul", {in[0], Weights(b, {20})}), Weights(b, {7})});
            }),
      "nnmux::MatMul Add");
}

TEST_F(DenseFusionTest, AFirstLayerReadsPlanesInPlace) {
  EXPECT_EQ(Check({{2, 3, 12, 15}},
                  [&](Builder& b, const Values& in) {
                    return b.Transpose(Conv(b, in[0], {16, 3, 3, 3}), ToChannelsLast(4));
                  }),
            "nnmux::Conv");
  EXPECT_EQ(copies_, 0);
}

TEST_F(DenseFusionTest, ConstantArithmeticFoldsIntoWeights) {
  const auto arithmetic = [&](Builder& b, Value* y, const Shape& per_channel) {
    y = b.Op("Mul", {Weights(b, per_channel), BatchNorm(b, y, 6)});
    y = b.Op("Sub", {Weights(b, per_channel), b.Op("Add", {y, Weights(b, {})})});
    return b.Op("Div", {b.Op("Sub", {y, Weights(b, per_channel)}), Weights(b, per_channel, 0.5)});
  };
  EXPECT_EQ(Check({{1, 4, 5, 6}},
                  [&](Builder& b, const Values& in) {
                    return arithmetic(b, Conv(b, in[0], {6, 2, 3, 3}, 2), {6, 1, 1});
                  }),
            "nnmux::Conv");
  EXPECT_EQ(Check({{1, 4, 5}},
                  [&](Builder& b, const Values& in) {
                    return arithmetic(
                        b, b.Op("ConvTranspose", {in[0], Weights(b, {4, 3, 2})}, {{"group", 2}}),
                        {1, 6, 1});
                  }),
            "nnmux::Conv nnmux::OverlapAdd");
  for (const int64_t transposed : {0, 1}) {
    EXPECT_EQ(Check({{3, 6}},
                    [&](Builder& b, const Values& in) {
                      return arithmetic(b,
                                        b.Op("Gemm", {in[0], Weights(b, {6, 6})},
                                             {{"transB", transposed}, {"alpha", 2.0f}}),
                                        {6});
                    }),
              "nnmux::MatMul");
  }
}

TEST_F(DenseFusionTest, AScaleAlongAnotherAxisIsNotFolded) {
  EXPECT_EQ(Check({{1, 4, 6, 6}},
                  [&](Builder& b, const Values& in) {
                    return b.Op("Mul", {Conv(b, in[0], {6, 4, 1, 1}), Weights(b, {6})});
                  }),
            "nnmux::Conv Mul");
}

TEST_F(DenseFusionTest, OnlyZeroPaddingFolds) {
  for (const float value : {0.0f, 1.0f}) {
    const std::string steps = Check({{1, 5, 6, 8}}, [&](Builder& b, const Values& in) {
      Value* padded = b.Op(
          "Pad", {in[0], b.Int64s({0, 1, 2, 0, 0, 0, 3, 0}), b.Constant(Tensor::Scalar(value))});
      const Ints order = ToChannelsLast(4);
      return b.Transpose(Conv(b, b.Transpose(padded, Inverse(order)), {4, 8, 3, 3}), order);
    });
    EXPECT_EQ(steps == "nnmux::Conv" && copies_ == 0, value == 0) << steps;
  }
}

TEST_F(DenseFusionTest, AttentionReadsItsHeadsInPlace) {
  for (int round = 0; round < 48; ++round) {
    const int64_t queries = dice_.Pick({2, 7, 30, 50});
    const int64_t keys = dice_.Pick({2, 16, 37, 70});
    const int64_t depth = dice_.Pick({3, 8, 32});
    const int64_t key_heads = dice_.Pick({3, 3, 1});
    const Shape mask =
        dice_.Pick<Shape>({{2, 1, 1, keys}, {1, keys}, {queries, keys}, {2, 3, queries, keys}});
    SCOPED_TRACE(Cat("round ", round, ", mask ", ToString(mask)));
    const auto build = [&](Builder& b, const Values& in) {
      Value* scores =
          b.Op("MatMul", {b.Transpose(in[0], {0, 2, 1, 3}), b.Transpose(in[1], {0, 2, 3, 1})});
      if (round % 2 == 0) scores = b.Op("Div", {scores, b.Constant(Tensor::Scalar(3.0f))});
      if (round % 3 != 0) scores = b.Op("Add", {scores, in[3]});
      Value* weights =
          b.Add({.op = "Softmax", .attributes = {{"axis", 3}}, .version = round % 4 < 2 ? 11 : 13},
                {scores}, 1)[0];
      return b.Transpose(b.Op("MatMul", {weights, b.Transpose(in[2], {0, 2, 1, 3})}), {0, 2, 1, 3});
    };
    EXPECT_EQ(Check({{2, queries, 3, depth},
                     {2, keys, key_heads, depth},
                     {2, keys, key_heads, depth + 1},
                     mask},
                    build),
              "nnmux::Attention");
    EXPECT_EQ(copies_, 0);
  }
}

}  // namespace
}  // namespace nnmux::testing
