#include <algorithm>
#include <cmath>
#include <limits>
#include <numbers>

#include "tests/reference/math.h"
#include "tests/support/dice.h"
#include "tests/support/run_node.h"

namespace nnmux::testing {
namespace {

using enum ElementType;
using reference::Doubles;
using reference::FromDoubles;
using reference::MapElements;

constexpr double kInfinity = std::numeric_limits<double>::infinity();
constexpr double kNan = std::numeric_limits<double>::quiet_NaN();

struct Unary {
  NodeSpec spec;
  double (*function)(double);
};

// x * gate, with the limit 0 where x is -infinity.
double Gated(double x, double gate) { return gate == 0 ? 0 : x * gate; }
double Logistic(double x) { return 1 / (1 + std::exp(-x)); }
double Softplus(double x) { return x > 700 ? x : std::log1p(std::exp(x)); }

std::vector<Unary> UnaryOperators() {
  return {
      {{"Abs"}, [](double x) { return std::abs(x); }},
      {{"Neg"}, [](double x) { return -x; }},
      {{"Floor"}, [](double x) { return std::floor(x); }},
      {{"Ceil"}, [](double x) { return std::ceil(x); }},
      {{"Round"}, [](double x) { return std::rint(x); }},
      {{"Sqrt"}, [](double x) { return std::sqrt(x); }},
      {{"Reciprocal"}, [](double x) { return 1 / x; }},
      {{"Exp"}, [](double x) { return std::exp(x); }},
      {{"Expm1"}, [](double x) { return std::expm1(x); }},
      {{"Log"}, [](double x) { return std::log(x); }},
      {{"Log1p"}, [](double x) { return std::log1p(x); }},
      {{"Erf"}, [](double x) { return std::erf(x); }},
      {{"Tanh"}, [](double x) { return std::tanh(x); }},
      {{"Sin"}, [](double x) { return std::sin(x); }},
      {{"Sigmoid"}, Logistic},
      {{"Softplus"}, Softplus},
      {{"Softsign"}, [](double x) { return x / (1 + std::abs(x)); }},
      {{"Relu"}, [](double x) { return x < 0 ? 0 : x; }},
      {{"LeakyRelu", {{"alpha", 2.0f}}}, [](double x) { return x < 0 ? 2 * x : x; }},
      {{"Elu", {{"alpha", 0.5f}}}, [](double x) { return x < 0 ? std::expm1(x) / 2 : x; }},
      {{"Celu", {{"alpha", 2.0f}}}, [](double x) { return x < 0 ? 2 * std::expm1(x / 2) : x; }},
      {{"Selu"}, [](double x) { return 1.05070099 * (x < 0 ? 1.67326324 * std::expm1(x) : x); }},
      {{"Shrink", {{"bias", 1.5f}}},
       [](double x) { return std::abs(x) > 0.5 ? x - std::copysign(1.5, x) : 0; }},
      {{"HardSigmoid", {{"alpha", 0.25f}}},
       [](double x) { return std::clamp(x / 4 + 0.5, 0.0, 1.0); }},
      {{"HardSwish"}, [](double x) { return Gated(x, std::clamp(x / 6 + 0.5, 0.0, 1.0)); }},
      {{"Swish", {{"alpha", 1.5f}}}, [](double x) { return Gated(x, Logistic(1.5 * x)); }},
      {{"Mish"}, [](double x) { return Gated(x, std::tanh(Softplus(x))); }},
      {{"Gelu"}, [](double x) { return Gated(x, std::erfc(-x / std::numbers::sqrt2) / 2); }},
      {{"Gelu", {{"approximate", "tanh"}}}, [](double x) {
         return Gated(x, Logistic(std::sqrt(8 / std::numbers::pi) * (x + 0.044715 * x * x * x)));
       }}};
}

// Unlike Gives(), it holds each element to its own magnitude.
void ExpectAccurate(const Unary& unary, const Tensor& x) {
  SCOPED_TRACE(unary.spec.op);
  const absl::StatusOr<Tensors> result = RunNode(unary.spec, {x});
  ASSERT_TRUE(result.ok()) << result.status();
  const Tensor expected =
      MapElements({x}, x.type(), [&](const Doubles& v) { return unary.function(v[0]); });
  // These subtract from 1 or 1/2, so their small results are only as exact as that.
  const bool cancels = unary.spec.op == "Gelu" || unary.spec.op.starts_with("Hard");
  for (int64_t index = 0; index < x.count(); ++index) {
    const double got = (*result)[0].DoubleAt(index);
    const double wanted = expected.DoubleAt(index);
    if (got == wanted || (std::isnan(got) && std::isnan(wanted))) continue;
    ASSERT_TRUE(std::isfinite(wanted)) << "at " << x.DoubleAt(index) << " got " << got;
    ASSERT_NEAR(got, wanted, 2e-6 * std::abs(wanted) + (cancels ? 1e-6 : 1e-35))
        << "at " << x.DoubleAt(index);
  }
}

TEST(Elementwise, UnaryOperatorsAreAccurate) {
  Doubles values = {0, -0.0, 0.5, -0.5, 1.5, 2.5, 1e-30, -1e-30, 1e-5, -1e-5, 88, -88, 100, -100};
  for (int step = -1200; step < 1200; ++step) values.push_back(step * 0.01003);
  const Tensor doubles = FromDoubles(kFloat64, {std::ssize(values)}, values);
  values.insert(values.end(), {1e-40, 1e30, -1e30, kInfinity, -kInfinity, kNan});
  const Tensor floats = FromDoubles(kFloat32, {std::ssize(values)}, values);
  for (const Unary& unary : UnaryOperators()) {
    ForEachSimdTarget([&] { ExpectAccurate(unary, floats); });
    ExpectAccurate(unary, doubles);
  }
}

TEST(Elementwise, EveryTailLength) {
  Dice dice(1);
  ForEachSimdTarget([&] {
    for (int64_t count = 0; count < 35; ++count) {
      const Tensor x = RandomTensor(dice.engine, kFloat32, {count});
      EXPECT_TRUE(Gives(RunNode({"Neg"}, {x}),
                        {MapElements({x}, kFloat32, [](const Doubles& v) { return -v[0]; })}, 0));
    }
  });
}

Shape RandomShape(Dice& dice) {
  Shape shape(dice.Between(0, 5));
  int64_t count = 1;
  for (int64_t& extent : shape) {
    extent = dice.OneIn(40) ? 0 : dice.Pick<int64_t>({1, 2, 3, 5, 16, 17, 70, 700, 2100});
    if (count * extent > 20'000) extent = 2;
    count *= std::max<int64_t>(extent, 1);
  }
  std::shuffle(shape.begin(), shape.end(), dice.engine);
  return shape;
}

// A tensor that broadcasts to `shape`.
Tensor RandomOperand(Dice& dice, ElementType type, Shape shape) {
  for (int64_t& extent : shape) extent = dice.OneIn(3) ? 1 : extent;
  if (dice.OneIn(3)) shape.erase(shape.begin(), shape.begin() + dice.Between(0, std::ssize(shape)));
  return RandomTensor(dice.engine, type, shape, -50, 50);
}

TEST(Elementwise, BroadcastsAnyShapesOfAnyWidth) {
  Dice dice(2);
  ForEachSimdTarget([&] {
    for (int trial = 0; trial < 150; ++trial) {
      const Shape shape = RandomShape(dice);
      SCOPED_TRACE(ToString(shape));
      const ElementType type = dice.Pick({kFloat32, kFloat32, kInt8, kInt16, kInt64});
      const Tensor condition = RandomOperand(dice, kBool, shape);
      const Tensor a = RandomOperand(dice, type, shape);
      const Tensor b = RandomOperand(dice, type, shape);
      ASSERT_TRUE(Gives(RunNode({"Sub"}, {a, b}),
                        {MapElements({a, b}, type, [](const Doubles& v) { return v[0] - v[1]; })}));
      const auto select = [](const Doubles& v) { return v[0] != 0 ? v[1] : v[2]; };
      ASSERT_TRUE(Gives(RunNode({"Where"}, {condition, a, b}),
                        {MapElements({condition, a, b}, type, select)}, 0));
    }
  });
}

TEST(Elementwise, ChainsFuseAndKeepTheirMeaning) {
  const auto build = [](Builder& builder, const Values& in) -> Values {
    Value* sum = builder.Op("Add", {in[0], in[1]});
    Value* scaled = builder.Op("Mul", {builder.Op("Tanh", {sum}), in[2]});
    Value* less = builder.Op("Cast", {builder.Op("Less", {sum, in[0]})}, {{"to", 1}});
    Value* capped = builder.Op("Clip", {scaled, nullptr, builder.Scalar(kFloat32, 9)});
    return {builder.Op("Sub", {builder.Op("Mul", {capped, capped}), less})};
  };
  const auto function = [](const Doubles& v) {
    const double sum = static_cast<float>(v[0] + v[1]);
    return std::pow(std::min(std::tanh(sum) * v[2], 9.0), 2) - (sum < v[0] ? 1 : 0);
  };
  Dice dice(3);
  ForEachSimdTarget([&] {
    for (int trial = 0; trial < 40; ++trial) {
      const Shape shape = RandomShape(dice);
      const bool whole = trial % 2 == 0 && ElementCount(shape) > 0;
      const Tensors inputs = {
          whole ? RandomTensor(dice.engine, kFloat32, shape) : RandomOperand(dice, kFloat32, shape),
          RandomOperand(dice, kFloat32, shape), RandomOperand(dice, kFloat32, shape)};
      std::vector<StepReport> steps;
      ASSERT_TRUE(Gives(RunBuilt(build, inputs, {.profile = &steps}),
                        {MapElements(inputs, kFloat32, function)}));
      EXPECT_TRUE(!whole || steps.size() == 1) << steps.size() << " steps";
    }
  });
}

TEST(Elementwise, LongChainsAndSharedResultsSurviveFusion) {
  const auto build = [](Builder& builder, const Values& in) -> Values {
    Values results = {in[0], in[0]};
    for (int term = 1; term <= 100; ++term) {
      results[1] = builder.Op("Add", {results[1], builder.Scalar(kInt32, term)});
      if (term == 10) results[0] = results[1];
    }
    return results;
  };
  EXPECT_TRUE(Gives(RunBuilt(build, {Tensor::Vector<int32_t>({0, 1})}),
                    {Tensor::Vector<int32_t>({55, 56}), Tensor::Vector<int32_t>({5050, 5051})}, 0));
}

TEST(Elementwise, MinMaxAndClipKeepNan) {
  for (const ElementType type : {kFloat32, kFloat64}) {
    const auto of = [&](const Doubles& v) { return FromDoubles(type, {std::ssize(v)}, v); };
    ForEachSimdTarget([&] {
      const Tensor a = of({kNan, 1, 5});
      const Tensor b = of({2, kNan, -3});
      EXPECT_TRUE(Gives(RunNode({"Max"}, {a, b}), {of({kNan, kNan, 5})}));
      EXPECT_TRUE(Gives(RunNode({"Min"}, {a, b}), {of({kNan, kNan, -3})}));
      EXPECT_TRUE(Gives(RunNode({"Clip"}, {a, of({4}), of({2})}), {of({kNan, 2, 2})}));
    });
  }
}

TEST(Elementwise, IntegerEdgesDoNotTrap) {
  constexpr int32_t kLowest = std::numeric_limits<int32_t>::min();
  const auto of = [](const std::vector<int32_t>& values) { return Tensor::Vector(values); };
  const Tensor a = of({kLowest, -7, 7, -1});
  const Tensor b = of({-1, 2, -2, 33});
  EXPECT_TRUE(Gives(RunNode({"Div"}, {a, b}), {of({kLowest, -3, -3, 0})}, 0));
  EXPECT_TRUE(Gives(RunNode({"Mod"}, {a, b}), {of({0, 1, -1, 32})}, 0));
  EXPECT_TRUE(Gives(RunNode({"Mod", {{"fmod", 1}}}, {a, b}), {of({0, -1, 1, -1})}, 0));
  EXPECT_TRUE(Gives(RunNode({"Pow"}, {a, b}), {of({0, 49, 0, -1})}, 0));
  EXPECT_TRUE(
      Gives(RunNode({"BitShift", {{"direction", "RIGHT"}}}, {a, b}), {of({-1, -2, 0, -1})}, 0));
  EXPECT_TRUE(
      Gives(RunNode({"BitShift", {{"direction", "LEFT"}}}, {a, b}), {of({0, -28, 0, 0})}, 0));
  EXPECT_TRUE(Gives(RunNode({"BitwiseXor"}, {a, b}), {of({~kLowest, -5, -7, -34})}, 0));
  EXPECT_TRUE(IsRefused(RunNode({"Div"}, {a, of({0})}), "divisor is 0"));
  EXPECT_TRUE(IsRefused(RunNode({"Mod"}, {a, of({0})}), "divisor is 0"));
}

TEST(Elementwise, AnyByteButZeroIsTrue) {
  const Tensor a = FromDoubles(kBool, {3}, {2, 0, 255});
  const Tensor b = FromDoubles(kBool, {3}, {1, 4, 0});
  EXPECT_TRUE(Gives(RunNode({"And"}, {a, b}), {FromDoubles(kBool, {3}, {1, 0, 0})}));
  EXPECT_TRUE(Gives(RunNode({"Equal"}, {a, b}), {FromDoubles(kBool, {3}, {1, 0, 0})}));
  EXPECT_TRUE(Gives(RunNode({"Cast", {{"to", 1}}}, {a}), {Tensor::Vector<float>({1, 0, 1})}));
}

NodeSpec CastSpec(ElementType type) { return {"Cast", {{"to", static_cast<int64_t>(type)}}}; }

TEST(Cast, SmallIntegersSurviveEveryPairOfTypes) {
  const Tensor x = Tensor::Vector<float>({0, 1, 7, 100, 127});
  const auto types = {kFloat32, kFloat64, kFloat16, kBfloat16, kInt8,   kInt16,
                      kInt32,   kInt64,   kUint8,   kUint16,   kUint32, kUint64};
  for (const ElementType from : types) {
    for (const ElementType to : types) {
      const auto build = [&](Builder& builder, Values values) {
        for (const ElementType type : {from, to, kFloat32}) {
          values = builder.Add(CastSpec(type), values, 1);
        }
        return values;
      };
      EXPECT_TRUE(Gives(RunBuilt(build, {x}), {x}, 0)) << Name(from) << " to " << Name(to);
    }
  }
}

TEST(Cast, OutOfRangeValuesAreDefined) {
  using Limits = std::numeric_limits<int32_t>;
  const Tensor x = FromDoubles(kFloat32, {5}, {kNan, 1e20, -kInfinity, -2.9, 0});
  ForEachSimdTarget([&] {
    EXPECT_TRUE(Gives(RunNode(CastSpec(kInt32), {x}),
                      {Tensor::Vector<int32_t>({0, Limits::max(), Limits::min(), -2, 0})}, 0));
  });
  EXPECT_TRUE(Gives(RunNode(CastSpec(kBool), {x}), {FromDoubles(kBool, {5}, {1, 1, 1, 1, 0})}));
  EXPECT_TRUE(Gives(RunNode(CastSpec(kInt8), {Tensor::Vector<int16_t>({200})}),
                    {Tensor::Vector<int8_t>({-56})}, 0));
}

TEST(Cast, Float16IsExactOnEveryTarget) {
  std::vector<uint16_t> codes;
  std::vector<float> exact;
  std::vector<float> between;
  std::vector<uint16_t> rounded;
  for (uint16_t code = 0; code < 0xffff; ++code) {
    codes.push_back(code);
    exact.push_back(Float16ToFloat(code));
    between.push_back((Float16ToFloat(code) + Float16ToFloat(code + 1)) / 2);
    rounded.push_back(FloatToFloat16(between.back()));
  }
  const auto halves = [](const std::vector<uint16_t>& bits) {
    return Tensor::Copy(kFloat16, {std::ssize(bits)}, bits.data());
  };
  ForEachSimdTarget([&] {
    EXPECT_TRUE(Gives(RunNode(CastSpec(kFloat32), {halves(codes)}), {Tensor::Vector(exact)}, 0));
    EXPECT_TRUE(
        Gives(RunNode(CastSpec(kFloat16), {Tensor::Vector(between)}), {halves(rounded)}, 0));
  });
}

TEST(Cast, Float8RoundsToEvenAndSaturatesIfAsked) {
  const auto through = [](ElementType type, int saturate) {
    const auto build = [&](Builder& builder, const Values& in) {
      NodeSpec narrow = CastSpec(type);
      narrow.attributes.Set("saturate", saturate);
      return builder.Add(CastSpec(kFloat64), builder.Add(narrow, in, 1), 1);
    };
    return RunBuilt(build, {Tensor::Vector(Doubles{17, -19, 0x1p-10, 1e6, kNan})});
  };
  const auto of = [](const Doubles& values) { return Tensors{Tensor::Vector(values)}; };
  EXPECT_TRUE(Gives(through(kFloat8E4M3Fn, 1), of({16, -20, 0, 448, kNan}), 0));
  EXPECT_TRUE(Gives(through(kFloat8E4M3Fn, 0), of({16, -20, 0, kNan, kNan}), 0));
  EXPECT_TRUE(Gives(through(kFloat8E4M3Fnuz, 1), of({16, -20, 0x1p-10, 240, kNan}), 0));
  EXPECT_TRUE(Gives(through(kFloat8E5M2, 0), of({16, -20, 0x1p-10, kInfinity, kNan}), 0));
  EXPECT_TRUE(Gives(through(kFloat8E5M2Fnuz, 1), of({16, -20, 0x1p-10, 57344, kNan}), 0));
}

TEST(Elementwise, OldFormsAlignWithAnAxis) {
  const Tensor x = Tensor::Of<float>({2, 2}, {-1, -2, -3, -4});
  const Tensor y = Tensor::Vector<float>({10, 20});
  EXPECT_TRUE(Gives(RunNode({"Add", {{"broadcast", 1}, {"axis", 0}}, "", 6}, {x, y}),
                    {Tensor::Of<float>({2, 2}, {9, 8, 17, 16})}));
  EXPECT_TRUE(Gives(RunNode({"PRelu", {}, "", 6}, {x.Reshaped({1, 2, 2}), y}, 1, {1}),
                    {Tensor::Of<float>({1, 2, 2}, {-10, -20, -60, -80})}));
}

TEST(Elementwise, RefusesBadNodes) {
  const Tensor two = Tensor::Vector<float>({1, 2});
  const Tensor three = Tensor::Vector<float>({1, 2, 3});
  EXPECT_TRUE(IsRefused(RunNode({"Add"}, {two, three}), "[3]"));
  EXPECT_TRUE(IsRefused(RunNode({"Add"}, {two, Tensor::Scalar(1)}), "input 1 is int32"));
  EXPECT_TRUE(IsRefused(RunNode({"Exp"}, {Tensor::Scalar(1)}), "expected floats"));
  EXPECT_TRUE(IsRefused(RunNode({"Clip"}, {two, two}), "min has shape [2]"));
  EXPECT_TRUE(IsRefused(RunNode({"PRelu"}, {Tensor::Scalar(1.0f), two}), "broadcasts to []"));
  EXPECT_TRUE(IsRefused(RunNode({"Gelu", {{"approximate", "fast"}}}, {two}), "approximate"));
  EXPECT_TRUE(IsRefused(RunNode({"Cast", {{"to", 999}}}, {two}), "to is 999"));
  EXPECT_TRUE(IsRefused(RunNode(CastSpec(kComplex64), {two}), "complex64"));
}

}  // namespace
}  // namespace nnmux::testing
