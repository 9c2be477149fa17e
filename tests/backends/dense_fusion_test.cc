// Each graph runs twice: as it is, and with every value made an output, which keeps its nodes
// apart.
#include <gtest/gtest.h>

#include <cmath>
#include <map>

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
  std::string Check(const std::vector<Shape>& shapes, const Build& build,
                    bool static_shapes = false) {
    Tensors inputs;
    Graph graph;
    for (const Shape& shape : shapes) {
      inputs.push_back(Random(shape));
      graph.AddInput("", ElementType::kFloat32,
                     static_shapes ? std::optional(shape) : std::nullopt);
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
      outputs_[step.op] = step.output_shapes.front();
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
  // The shape that the last step of each operator made.
  std::map<std::string, Shape> outputs_;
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
                                             {"Swish"},
                                             {"Swish", {{"alpha", 1.5f}}},
                                             {"Tanh"}};
  // Pointwise, direct, Winograd, depthwise by lines, strips and pixels, narrow groups, paired and a
  // first layer.
  for (const Shape& weights : {Shape{21, 21, 1, 1}, Shape{21, 7, 3, 3}, Shape{21, 21, 3, 3},
                               Shape{21, 1, 3, 3}, Shape{21, 1, 5, 5}, Shape{21, 1, 9, 9},
                               Shape{20, 2, 3, 3}, Shape{12, 12, 1, 1}, Shape{3, 3, 3, 3}}) {
    for (const NodeSpec& activation : activations) {
      for (const bool residual : {false, true}) {
        SCOPED_TRACE(Cat(ToString(weights), " ", activation.op));
        const auto build = [&](Builder& b, const Values& in) {
          Values operands = {Conv(b, in[0], weights, weights[0] / weights[1])};
          if (residual) operands[0] = b.Op("Add", {in[0], operands[0]});
          if (activation.op == "Clip") {
            operands.push_back(b.Constant(Tensor::Scalar(-1.0f)));
            operands.push_back(b.Constant(Tensor::Scalar(2.0f)));
          }
          return b.Add(activation, operands, 1)[0];
        };
        EXPECT_EQ(Check({{2, weights[0], 9, 13}}, build), "nnmux::Conv");
      }
    }
  }
}

TEST_F(DenseFusionTest, StridedAndWidelyDilatedLayersTakeAResidualAndAnActivation) {
  for (const int64_t stride : {1, 2}) {
    const Ints reach(4, stride == 1 ? 9 : 1);
    const auto build = [&](Builder& b, const Values& in) {
      Value* y =
          b.Op("Conv", {in[0], Weights(b, {35, 33, 3, 3}), Weights(b, {35})},
               {{"strides", Ints(2, stride)}, {"dilations", Ints(2, reach[0])}, {"pads", reach}});
      return b.Op("Swish", {b.Op("Add", {y, in[1]})});
    };
    EXPECT_EQ(Check({{2, 33, 13 * stride, 14 * stride}, {2, 35, 13, 14}}, build), "nnmux::Conv");
  }
}

TEST_F(DenseFusionTest, AFusedSiluIsRightOverTheWholeRange) {
  constexpr float kInfinity = std::numeric_limits<float>::infinity();
  std::vector<float> values = {-kInfinity, -3e38f, 3e38f, kInfinity, std::nanf("")};
  for (int step = -2000; step <= 2000; ++step) values.push_back(static_cast<float>(step) / 17);
  const Tensor input = Tensor::Vector(values).Reshaped({std::ssize(values), 1});
  Graph graph;
  Builder b(graph);
  Value* x = graph.AddInput("", ElementType::kFloat32);
  graph.AddOutput(b.Op("Swish", {b.Op("MatMul", {x, b.Constant(Tensor::Of<float>({1, 1}, {1}))})}));
  ForEachSimdTarget([&] {
    const absl::StatusOr<Tensors> outputs = RunGraph(graph.Clone(), {input});
    ASSERT_TRUE(outputs.ok()) << outputs.status();
    const Tensor& y = outputs->front();
    EXPECT_EQ(y.DoubleAt(0), 0);
    EXPECT_EQ(y.DoubleAt(1), 0);
    EXPECT_EQ(y.DoubleAt(2), 3e38f);
    EXPECT_EQ(y.DoubleAt(3), kInfinity);
    EXPECT_TRUE(std::isnan(y.DoubleAt(4)));
    for (int64_t at = 5; at < y.count(); ++at) {
      const double value = values[at];
      const double expected = value / (1 + std::exp(-value));
      // Rounding the exponent costs more, the larger it is.
      const double error = std::abs(expected) * (1e-6 + 1e-7 * std::max(-value, 0.0)) + 1e-34;
      ASSERT_NEAR(y.DoubleAt(at), expected, error) << value;
    }
  });
}

TEST_F(DenseFusionTest, AFirstLayerIsPooledAsItIsMade) {
  for (int round = 0; round < 40; ++round) {
    const bool planar = dice_.OneIn(2);
    const int64_t height = dice_.Between(7, 14);
    const int64_t width = round % 8 == 0 ? dice_.Between(520, 600) : dice_.Between(30, 70);
    const int64_t kernel = dice_.Between(2, 3);
    const Attributes pool{{"kernel_shape", Ints(2, kernel)},
                          {"strides", Ints(2, dice_.Between(1, 2))},
                          {"pads", Ints{dice_.Between(0, 1), dice_.Between(0, 1), 0, 1}},
                          {"ceil_mode", dice_.Between(0, 1)}};
    SCOPED_TRACE(Cat("round ", round));
    const auto build = [&](Builder& b, const Values& in) {
      Value* picture = planar ? in[0] : b.Transpose(in[0], {0, 3, 1, 2});
      Value* y = b.Op("Conv", {picture, Weights(b, {dice_.Pick({5, 8, 24, 35}), 3, 3, 3})},
                      {{"strides", Ints(2, dice_.Between(1, 2))}, {"pads", Ints(4, 1)}});
      return b.Op("MaxPool", {b.Op("LeakyRelu", {y})}, pool);
    };
    EXPECT_EQ(Check({planar ? Shape{2, 3, height, width} : Shape{2, height, width, 3}}, build),
              "nnmux::PooledConv");
  }
}

TEST_F(DenseFusionTest, ChannelsAreMixedBeforeAnImageIsEnlarged) {
  for (const char* mode : {"nearest", "linear", "cubic"}) {
    for (const int others : {0, 1, 2}) {
      const std::string steps = Check(
          {{2, 8, 3, 4}, {2, 8, 6, 8}},
          [&](Builder& b, const Values& in) {
            Values operands = {Conv(b, in[0], {40, 8, 1, 1}), nullptr, nullptr,
                               b.Int64s({2, 40, 6, 8})};
            if (others == 1)
              operands = {operands[0], nullptr, b.Constant(Tensor::Vector<float>({1, 1, 2, 2}))};
            Values parts = {b.Op("Resize", operands, {{"mode", mode}})};
            if (others > 0) parts.insert(parts.begin(), Conv(b, in[1], {5, 8, 1, 1}));
            if (others > 1) parts.push_back(Conv(b, in[1], {5, 8, 1, 1}));
            Value* all = others > 0 ? b.Op("Concat", parts, {{"axis", 1}}) : parts[0];
            return b.Op("Relu", {Conv(b, all, {7, 40 + 5 * others, 1, 1})});
          },
          /*static_shapes=*/true);
      EXPECT_EQ(outputs_["Resize"], (Shape{2, 6, 8, 7})) << mode << ": " << steps;
    }
  }
}

TEST_F(DenseFusionTest, AChannelScaleMovesToSmallWeights) {
  for (const int64_t batch : {1, 2}) {
    Check(
        {{batch, 8, 12, 12}},
        [&](Builder& b, const Values& in) {
          Value* x = Conv(b, in[0], {20, 8, 1, 1});
          Value* scale = b.Op("Sigmoid", {b.Op("GlobalAveragePool", {x})});
          return b.Op("Add", {Conv(b, b.Op("Mul", {scale, x}), {8, 20, 1, 1}), in[0]});
        },
        /*static_shapes=*/true);
    // Each image of a batch has a scale of its own.
    EXPECT_EQ(outputs_["Mul"], (batch == 1 ? Shape{8, 20} : Shape{2, 12, 12, 20}));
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

TEST_F(DenseFusionTest, AttentionTakesAnyScaleOfItsProjections) {
  for (const float scale : {0.125f, -0.5f, 40.0f, 1e-8f}) {
    // The most keys make blocks of fewer queries.
    for (const int64_t keys : {0, 33, 9000}) {
      const auto build = [&](Builder& b, const Values& in) {
        Value* query = b.Op("Mul", {in[0], b.Constant(Tensor::Scalar(scale))});
        query = b.Transpose(b.Reshape(query, {1, 29, 2, 8}), {0, 2, 1, 3});
        return b.Op("MatMul", {b.Op("Softmax", {b.Op("MatMul", {query, in[1]})}), in[2]});
      };
      EXPECT_EQ(Check({{1, 29, 16}, {1, 2, 8, keys}, {1, 2, keys, 5}}, build), "nnmux::Attention");
    }
  }
}

TEST_F(DenseFusionTest, ALayerScaleFoldsThroughTheBias) {
  const auto build = [&](Builder& b, const Values& in) {
    Value* layer = b.Op("Add", {Weights(b, {12}), b.Op("MatMul", {in[0], Weights(b, {12, 12})})});
    return b.Op("Add", {b.Op("Mul", {layer, Weights(b, {12})}), in[0]});
  };
  EXPECT_EQ(Check({{2, 5, 12}}, build), "nnmux::MatMul");
}

TEST_F(DenseFusionTest, LongLinesApplyTheLeakyReluBeforeThem) {
  const auto runs_apart = [&](int64_t length, float slope, bool static_shapes) {
    const Build build = [&](Builder& builder, const Values& inputs) {
      Value* x = builder.Transpose(inputs[0], {0, 2, 1});
      Value* leaky = builder.Op("LeakyRelu", {x}, {{"alpha", slope}});
      Value* conv = builder.Op("Conv", {leaky, Weights(builder, {16, 16, 7})},
                               {{"pads", Ints{9, 9}}, {"dilations", Ints{3}}});
      return builder.Op("Add", {conv, x});
    };
    return Check({{2, length, 16}}, build, static_shapes).find("LeakyRelu") != std::string::npos;
  };
  for (const bool static_shapes : {false, true}) {
    EXPECT_FALSE(runs_apart(200, 0.1f, static_shapes));
    EXPECT_TRUE(runs_apart(2, 0.1f, static_shapes));
    EXPECT_TRUE(runs_apart(200, 2, static_shapes));
  }
}

}  // namespace
}  // namespace nnmux::testing
