// The paths that operators take only for some types or sizes, each against plain arithmetic.
#include <algorithm>
#include <cmath>
#include <limits>
#include <numbers>
#include <numeric>

#include "tests/reference/math.h"
#include "tests/reference/movement.h"
#include "tests/reference/spatial.h"
#include "tests/support/dice.h"
#include "tests/support/run_node.h"

namespace nnmux::testing {
namespace {

using enum ElementType;
using reference::Doubles;
using reference::FromDoubles;
using reference::ReduceAlong;
using reference::TransformAlong;

TEST(Trigonometry, IsAccurateAtAnyAngle) {
  Doubles values = {0,       1,   -1,   1e-30,    0.9999999, 12'000,
                    -12'001, 1e9, 3e38, INFINITY, -INFINITY, NAN};
  for (int step = -2000; step < 2000; ++step) {
    values.insert(values.end(), {step / 1999.0, step * 0.0071, step * std::numbers::pi * 2.5});
  }
  const Tensor x = FromDoubles(kFloat32, {std::ssize(values)}, values);
  const std::pair<const char*, double (*)(double)> functions[] = {
      {"Sin", sin}, {"Cos", cos}, {"Tan", tan}, {"Asin", asin}, {"Acos", acos}, {"Atan", atan}};
  ForEachSimdTarget([&] {
    for (const auto& [op, function] : functions) {
      const absl::StatusOr<Tensors> y = RunNode({op}, {x});
      ASSERT_TRUE(y.ok()) << y.status();
      for (int64_t at = 0; at < x.count(); ++at) {
        const double wanted = function(x.DoubleAt(at));
        const double got = (*y)[0].DoubleAt(at);
        if (std::isnan(wanted) && std::isnan(got)) continue;
        ASSERT_NEAR(got, wanted, 5 * 0x1p-23 * std::abs(wanted)) << op << " " << x.DoubleAt(at);
      }
    }
  });
}

TEST(Cast, FloatsSaturateOrWrapOnEveryTarget) {
  using Limits = std::numeric_limits<int64_t>;
  const Tensor x = Tensor::Vector<float>({NAN, 1e20, -INFINITY, -2.9, 0, 300.5, 0x1p40, 0x1p63});
  const auto cast = [](const Tensor& from, ElementType to) {
    return RunNode({"Cast", {{"to", static_cast<int>(to)}}}, {from});
  };
  const uint8_t truths[] = {0, 1, 2, 255};
  ForEachSimdTarget([&] {
    EXPECT_EQ(cast(x, kInt64).value()[0].ToInts(),
              (Ints{0, Limits::max(), Limits::min(), -2, 0, 300, int64_t{1} << 40, Limits::max()}));
    EXPECT_EQ(cast(x, kInt8).value()[0].ToInts(), (Ints{0, -1, 0, -2, 0, 44, -1, -1}));
    EXPECT_EQ(cast(x, kBool).value()[0].ToInts(), (Ints{1, 1, 1, 1, 0, 1, 1, 1}));
    EXPECT_EQ(cast(Tensor::Copy(kBool, {4}, truths), kFloat32).value()[0].ToInts(),
              (Ints{0, 1, 1, 1}));
  });
}

TEST(Div, IntegersAreExactAtTheirLimits) {
  constexpr int32_t kLeast = std::numeric_limits<int32_t>::min();
  constexpr int32_t kMost = std::numeric_limits<int32_t>::max();
  std::vector<int32_t> a;
  std::vector<int32_t> b;
  std::vector<int32_t> quotients;
  for (const int32_t dividend : {kLeast, kLeast + 1, -7, 0, 7, kMost - 1, kMost}) {
    for (const int32_t divisor : {kLeast, -3, -1, 1, 2, 46'341, kMost}) {
      a.push_back(dividend);
      b.push_back(divisor);
      quotients.push_back(static_cast<int32_t>(int64_t{dividend} / divisor));
    }
  }
  EXPECT_TRUE(Gives(RunNode({"Div"}, {Tensor::Vector(a), Tensor::Vector(b)}),
                    {Tensor::Vector(quotients)}, 0));
}

TEST(ArgMax, FindsTheFirstExtremeOrNanOfAnyRow) {
  Dice dice(1);
  ForEachSimdTarget([&] {
    for (const int64_t length : {1, 3, 16, 17, 67, 200}) {
      Doubles values(9 * length);
      for (double& value : values) {
        value = dice.OneIn(300) ? NAN : static_cast<double>(dice.Between(-9, 0));
      }
      const Tensor x = FromDoubles(kFloat32, {9, length}, values);
      for (const int sign : {1, -1}) {
        const auto place = [&](const Doubles& row) {
          return std::max_element(row.begin(), row.end(),
                                  [&](double a, double b) {
                                    return !std::isnan(a) && !(sign * a >= sign * b);
                                  }) -
                 row.begin();
        };
        EXPECT_TRUE(Gives(RunNode({sign > 0 ? "ArgMax" : "ArgMin", {{"axis", 1}}}, {x}),
                          {ReduceAlong(x, {1}, kInt64, place)}, 0));
      }
    }
  });
}

TEST(CumSum, CarriesBundlesOfLinesAcrossTasks) {
  Dice dice(2);
  for (const Shape& shape : {Shape{2, 5, 1025}, Shape{1, 700, 1030}, Shape{2, 70'000, 2}}) {
    const Tensor x = RandomTensor(dice.engine, kInt32, shape, -9, 9);
    const Tensor sums = TransformAlong(x, {1}, [](Doubles line) {
      std::exclusive_scan(line.rbegin(), line.rend(), line.rbegin(), 0.0);
      return line;
    });
    EXPECT_TRUE(
        Gives(RunNode({"CumSum", {{"reverse", 1}, {"exclusive", 1}}}, {x, Tensor::Scalar(1)}),
              {sums}, 0));
  }
}

TEST(TopK, KeepsFewOfManyEqualValues) {
  Dice dice(3);
  for (const ElementType type : {kInt8, kInt64, kFloat64}) {
    const Tensor x = RandomTensor(dice.engine, type, {9, 70}, -5, 5);
    for (int k = 1; k <= 9; ++k) {
      const int axis = dice.Between(0, 1);
      const int largest = dice.Between(0, 1);
      const Tensor places = reference::TopK(x, k, axis, largest != 0);
      EXPECT_TRUE(Gives(RunNode({"TopK", {{"axis", axis}, {"largest", largest}}},
                                {x, Tensor::Vector(Ints{k})}, 2),
                        {reference::GatherElements(x, places, axis), places}, 0));
    }
  }
}

TEST(Resize, RepeatsTheLastAxisWithinAnotherPass) {
  Dice dice(4);
  for (const ElementType type : {kFloat32, kUint8}) {
    const Tensor x = RandomTensor(dice.engine, type, {3, 41, 53}, 0, 200);
    for (const Ints& sizes : {Ints{3, 41, 106}, Ints{3, 82, 212}, Ints{2, 99, 106}}) {
      ForEachSimdTarget([&] {
        EXPECT_TRUE(
            Gives(RunNode({"Resize"}, {x, std::nullopt, std::nullopt, Tensor::Vector(sizes)}, 1, {},
                          {.threads = 3}),
                  {reference::Resize(x, {}, {}, sizes, {})}, 0));
      });
    }
  }
}

TEST(Col2Im, FollowsStridesDilationsAndPads) {
  Dice dice(5);
  for (int trial = 0; trial < 40; ++trial) {
    const ElementType type = dice.Pick({kFloat32, kFloat32, kFloat64});
    const int64_t side = dice.Between(7, 90);
    const int64_t stride = dice.Pick({1, 1, 1, 2, 3});
    const int64_t dilation = dice.Between(1, 3);
    const int64_t pad = dice.Between(0, 4);
    const int64_t patches = (side + pad - 2 * dilation - 1) / stride + 1;
    Doubles terms(18 * patches * patches);
    Doubles image(2 * side * side);
    for (int64_t at = 0; at < std::ssize(terms); ++at) {
      // A NaN must not spread to a place that only loads it.
      terms[at] = dice.OneIn(200) ? NAN : static_cast<double>(dice.Between(-99, 99));
      const int64_t tap = at / (patches * patches);
      const int64_t row = at / patches % patches * stride + tap / 3 % 3 * dilation - pad;
      const int64_t column = at % patches * stride + tap % 3 * dilation - pad;
      if (row >= 0 && column >= 0) image[(tap / 9 * side + row) * side + column] += terms[at];
    }
    const Tensor x = FromDoubles(type, {1, 18, patches * patches}, terms);
    const NodeSpec spec = {"Col2Im",
                           {{"strides", Ints(2, stride)},
                            {"dilations", Ints(2, dilation)},
                            {"pads", Ints{pad, pad, 0, 0}}}};
    ForEachSimdTarget([&] {
      ASSERT_TRUE(
          Gives(RunNode(spec, {x, Tensor::Vector(Ints(2, side)), Tensor::Vector(Ints(2, 3))}),
                {FromDoubles(type, {1, 2, side, side}, image)}, 0));
    });
  }
}

TEST(MatMul, Float64OfAnySize) {
  Dice dice(6);
  ForEachSimdTarget([&] {
    for (int trial = 0; trial < 20; ++trial) {
      const int64_t rows = dice.Between(1, 14);
      const int64_t depth = dice.Between(0, 9);
      const int64_t columns = dice.Between(1, 70);
      const Tensor a = RandomTensor(dice.engine, kFloat64, {2, rows, depth});
      const Tensor b = RandomTensor(dice.engine, kFloat64, {depth, columns});
      Doubles product(2 * rows * columns);
      for (int64_t at = 0; at < std::ssize(product); ++at) {
        for (int64_t k = 0; k < depth; ++k) {
          product[at] +=
              a.DoubleAt(at / columns * depth + k) * b.DoubleAt(k * columns + at % columns);
        }
      }
      ASSERT_TRUE(
          Gives(RunNode({"MatMul"}, {a, b}), {Tensor::Of({2, rows, columns}, product)}, 1e-14));
    }
  });
}

TEST(Tanh, Float64IsAccurateAtAnySize) {
  Doubles values = {0, 1e-310, -1e-200, 18.7, 18.8, 400, -1e300, INFINITY, -INFINITY, NAN};
  for (int step = -2000; step <= 2000; ++step)
    values.insert(values.end(), {step * 1e-4, step * 0.01});
  ForEachSimdTarget([&] {
    const Tensor y = RunNode({"Tanh"}, {Tensor::Vector(values)}).value()[0];
    for (int64_t at = 0; at < y.count(); ++at) {
      const double wanted = std::tanh(values[at]);
      if (std::isnan(wanted) && std::isnan(y.DoubleAt(at))) continue;
      ASSERT_NEAR(y.DoubleAt(at), wanted, 5 * 0x1p-52 * std::abs(wanted)) << values[at];
    }
  });
}

TEST(IsInf, FindsTheSignsThatItIsAskedFor) {
  for (const int64_t signs : {0, 1, 2, 3}) {
    std::vector<float> values;
    Ints found;
    for (int copy = 0; copy < 7; ++copy) {  // In whole vectors and in the tail.
      values.insert(values.end(), {-INFINITY, INFINITY, NAN, 3e38, 0});
      found.insert(found.end(), {signs % 2, signs / 2, 0, 0, 0});
    }
    const NodeSpec spec = {"IsInf",
                           {{"detect_negative", signs % 2}, {"detect_positive", signs / 2}}};
    ForEachSimdTarget(
        [&] { EXPECT_EQ(RunNode(spec, {Tensor::Vector(values)}).value()[0].ToInts(), found); });
  }
}

TEST(Cast, EveryByteBecomesItsFloat) {
  Doubles values(259);
  ForEachSimdTarget([&] {
    for (const ElementType type : {kUint8, kInt8}) {
      for (int at = 0; at < 259; ++at) values[at] = at % 256 - (type == kInt8 ? 128 : 0);
      EXPECT_TRUE(Gives(RunNode({"Cast", {{"to", static_cast<int>(kFloat32)}}},
                                {FromDoubles(type, {259}, values)}),
                        {FromDoubles(kFloat32, {259}, values)}, 0));
    }
  });
}

TEST(Hardmax, MarksOnePlaceAlongAnOuterAxis) {
  Dice dice(8);
  for (const Shape& shape : {Shape{2, 5, 33}, Shape{1, 70'000, 2}}) {
    const Tensor x = RandomTensor(dice.engine, kFloat32, shape);
    const Tensor marks = TransformAlong(x, {1}, [](const Doubles& line) {
      Doubles marked(line.size());
      marked[std::max_element(line.begin(), line.end()) - line.begin()] = 1;
      return marked;
    });
    EXPECT_TRUE(Gives(RunNode({"Hardmax", {{"axis", 1}}}, {x}), {marks}, 0));
  }
}

TEST(Logic, TakesAnyBytesAtAnyLength) {
  Dice dice(7);
  for (const int64_t length : {1, 15, 64, 65, 191}) {
    std::vector<uint8_t> a, b;
    Ints both, either, one, opposite;
    for (int64_t at = 0; at < length; ++at) {
      const bool x = a.emplace_back(dice.Pick({0, 0, 1, 2, 128, 255})) != 0;
      const bool y = b.emplace_back(dice.Pick({0, 0, 1, 2, 128, 255})) != 0;
      both.push_back(x && y ? 1 : 0);
      either.push_back(x || y ? 1 : 0);
      opposite.push_back(x ? 0 : 1);
      one.push_back(x != y ? 1 : 0);
    }
    const auto run = [&](const char* op) {
      const Tensor bytes = RunNode({op}, {Tensor::Copy(kBool, {length}, a.data()),
                                          Tensor::Copy(kBool, {length}, b.data())})
                               .value()[0];
      return Ints(bytes.data<uint8_t>(), bytes.data<uint8_t>() + length);
    };
    ForEachSimdTarget([&] {
      EXPECT_EQ(run("And"), both);
      EXPECT_EQ(run("Or"), either);
      EXPECT_EQ(run("Xor"), one);
      EXPECT_EQ(RunNode({"Not"}, {Tensor::Copy(kBool, {length}, a.data())}).value()[0].ToInts(),
                opposite);
    });
  }
}

}  // namespace
}  // namespace nnmux::testing
