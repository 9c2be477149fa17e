#include <cmath>
#include <limits>

#include "graph/rewrite/neutral.h"
#include "kernels/registry.h"
#include "tests/support/dice.h"
#include "tests/support/run_node.h"

namespace nnmux::testing {
namespace {

// A value with arithmetic, so that patterns read as formulas.
struct Term {
  Term Op(std::string_view op, Values others = {}, Attributes attributes = {}) const {
    others.insert(others.begin(), value);
    return {builder, builder->Op(op, std::move(others), std::move(attributes))};
  }
  Term Along(std::string_view op, const Ints& axes, int keep = 1) const {
    return Op(op, {builder->Int64s(axes)}, {{"keepdims", keep}});
  }
  Term Of(Tensor tensor) const { return {builder, builder->Constant(std::move(tensor))}; }
  Term Number(double number) const { return Of(Tensor::Scalar(value->type, number)); }

  Builder* builder;
  Value* value;
};

Term operator+(Term a, Term b) { return a.Op("Add", {b.value}); }
Term operator-(Term a, Term b) { return a.Op("Sub", {b.value}); }
Term operator*(Term a, Term b) { return a.Op("Mul", {b.value}); }
Term operator/(Term a, Term b) { return a.Op("Div", {b.value}); }
Term operator+(Term a, double b) { return a + a.Number(b); }
Term operator+(double a, Term b) { return b.Number(a) + b; }
Term operator*(Term a, double b) { return a * a.Number(b); }
Term operator*(double a, Term b) { return b.Number(a) * b; }
Term operator/(Term a, double b) { return a / a.Number(b); }
Term Power(Term a, double b) { return a.Op("Pow", {a.Number(b).value}); }
Term Relu6(Term a) { return a.Op("Clip", {a.Number(0).value, a.Number(6).value}); }

using Formula = Term (*)(Term);

absl::StatusOr<std::vector<Tensor>> Evaluate(const Node& node) {
  return Registry::Builtin().Evaluate(node);
}

// The operators that `formula` becomes. Checks that they give `expected`.
std::string Rewritten(Formula formula, bool with_shape, const Tensor& x, const Tensor& expected) {
  Graph graph;
  Builder builder(graph);
  Value* input =
      graph.AddInput("x", x.type(), with_shape ? std::optional(x.shape()) : std::nullopt);
  graph.AddOutput(formula({&builder, input}).value);
  EXPECT_TRUE(ApplyNeutralRules(graph, Evaluate).ok());
  std::string ops;
  for (const Node* node : graph.Nodes()) ops += (ops.empty() ? "" : " ") + node->op;
  EXPECT_TRUE(Gives(RunGraph(std::move(graph), {x}), {expected})) << ops;
  return ops;
}

// The same, expecting what the formula's nodes give one by one.
std::string Recognized(Formula formula, bool with_shape = false) {
  Dice dice(1);
  const Tensor x = RandomTensor(dice.engine, ElementType::kFloat32, {2, 3, 3}, -4, 4);
  Graph folded;
  Builder folder(folded, Evaluate);
  const Value* expected = formula({&folder, folder.Constant(x)}).value;
  if (!expected->constant) return "not computed: " + folder.status().ToString();
  return Rewritten(formula, with_shape, x, *expected->constant);
}

TEST(Recognize, GeluInEverySpelling) {
  for (const Formula formula : std::initializer_list<Formula>{
           [](Term x) { return x * ((x / 1.4142135).Op("Erf") + 1) * 0.5; },
           [](Term x) { return 0.5 * x * (1 + (x * 0.70710678).Op("Erf")); },
           [](Term x) {
             return x * 0.5 * (1 + ((x + 0.044715 * Power(x, 3)) * 0.7978846).Op("Tanh"));
           },
           [](Term x) {
             return x * (0.5 * (1 + (0.7978846 * (x + x * (x * (0.044715 * x)))).Op("Tanh")));
           },
           [](Term x) {
             return 0.5 * x * (1 + (x * 0.7978846 * (1 + 0.044715 * x * x)).Op("Tanh"));
           }}) {
    EXPECT_EQ(Recognized(formula), "Gelu");
  }
}

TEST(Recognize, GatedActivations) {
  EXPECT_EQ(Recognized([](Term x) { return x * x.Op("Sigmoid"); }), "Swish");
  EXPECT_EQ(Recognized([](Term x) { return (1.702 * x).Op("Sigmoid") * x; }), "Swish");
  EXPECT_EQ(Recognized([](Term x) { return x * x.Op("Softplus").Op("Tanh"); }), "Mish");
  EXPECT_EQ(Recognized([](Term x) { return Relu6(x + 3) / 6; }), "HardSigmoid");
  EXPECT_EQ(Recognized([](Term x) { return x * Relu6(x + 3) / 6; }), "HardSwish");
  EXPECT_EQ(Recognized([](Term x) { return x * (Relu6(x + 3) / 6); }), "HardSwish");
}

TEST(Recognize, SmallPowers) {
  EXPECT_EQ(Recognized([](Term x) { return Power(x, 4); }), "Mul Mul");
  EXPECT_EQ(Recognized([](Term x) { return Power(x, -0.5); }), "Sqrt Reciprocal");
  EXPECT_EQ(Recognized([](Term x) { return Power(x, 2.5); }), "Pow");
}

Term LayerNorm(Term x, const Ints& axes) {
  const Term centered = x - x.Along("ReduceMean", axes);
  return centered / (Power(centered, 2).Along("ReduceMean", axes) + 0.01).Op("Sqrt");
}

Term Row(Term x) { return x.Of(Tensor::Vector<float>({1, -2, 3})); }

TEST(Recognize, Norms) {
  EXPECT_EQ(Recognized([](Term x) { return LayerNorm(x, {-1}); }), "LayerNormalization");
  EXPECT_EQ(Recognized(
                [](Term x) {
                  return LayerNorm(x, {2, 1}) * Row(x) + Row(x);
                },
                true),
            "LayerNormalization");
  EXPECT_EQ(Recognized([](Term x) { return (LayerNorm(x, {2}) + Row(x)) * Row(x); }, true),
            "LayerNormalization Mul");
  const Formula rms = [](Term x) {
    return Row(x) * (x * (x.Number(1) / ((x * x).Along("ReduceMean", {-1}) + 0.01).Op("Sqrt")));
  };
  EXPECT_EQ(Recognized(rms, true), "RMSNormalization");
}

TEST(Recognize, Softmax) {
  const Formula plain = [](Term x) {
    const Term powers = (x - x.Along("ReduceMax", {1})).Op("Exp");
    return powers / powers.Along("ReduceSum", {1});
  };
  EXPECT_EQ(Recognized(plain), "Softmax");
  const Formula reshaping = [](Term x) {
    Value* kept = x.builder->Int64s({2, 3, 1});
    Value* lowest = x.Number(-std::numeric_limits<double>::infinity()).value;
    const Term largest = x.Along("ReduceMax", {2}, 0).Op("Max", {lowest});
    const Term powers = (x - largest.Op("Reshape", {kept})).Op("Exp");
    return powers / powers.Along("ReduceSum", {2}, 0).Op("Reshape", {kept});
  };
  EXPECT_EQ(Recognized(reshaping, true), "Softmax");
}

TEST(Recognize, LeavesLookalikesAlone) {
  EXPECT_EQ(Recognized([](Term x) { return x * ((x / 1.5).Op("Erf") + 1) * 0.5; }),
            "Div Erf Add Mul Mul");
  EXPECT_EQ(Recognized([](Term x) { return x * x.Op("HardSigmoid"); }), "HardSigmoid Mul");
  EXPECT_EQ(Recognized([](Term x) { return LayerNorm(x, {1}); }, true).find("Norm"),
            std::string::npos);
  // The exponent adds an axis.
  const Formula widening = [](Term x) {
    return x.Op("Pow", {x.Of(Tensor::Of<float>({1, 1, 1, 1}, {2})).value});
  };
  EXPECT_EQ(Recognized(widening), "Pow");
  // The sums come back along another axis.
  const Formula crosswise = [](Term x) {
    const Term powers = x.Op("Exp");
    return powers / powers.Along("ReduceSum", {2}, 0).Op("Reshape", {x.builder->Int64s({2, 1, 3})});
  };
  EXPECT_EQ(Recognized(crosswise, true), "Exp ReduceSum Reshape Div");
}

TEST(Recognize, OneHotProductBecomesGather) {
  const Formula embedding = [](Term x) {
    const Term hot = x.Op("Unsqueeze", {x.builder->Int64s({-1})})
                         .Op("Equal", {x.Of(Tensor::Vector<int32_t>({0, 1, 2})).value})
                         .Op("Cast", {}, {{"to", 1}});
    return hot.Op("MatMul", {x.Of(Tensor::Of<float>({3, 2}, {1, 2, 3, 4, 5, 6})).value});
  };
  EXPECT_EQ(Rewritten(embedding, false, Tensor::Vector<int32_t>({2, 0, -1, -2, 3, 99, 1}),
                      Tensor::Of<float>({7, 2}, {5, 6, 1, 2, 0, 0, 0, 0, 0, 0, 0, 0, 3, 4})),
            "Unsqueeze Squeeze Clip Gather");
}

}  // namespace
}  // namespace nnmux::testing
