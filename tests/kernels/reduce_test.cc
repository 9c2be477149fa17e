#include <algorithm>
#include <cmath>
#include <limits>

#include "tests/reference/math.h"
#include "tests/support/dice.h"
#include "tests/support/run_node.h"

namespace nnmux::testing {
namespace {

using enum ElementType;
using reference::Doubles;
using reference::FromDoubles;
using reference::ReduceAlong;
using reference::TransformAlong;

constexpr double kInfinity = std::numeric_limits<double>::infinity();
constexpr double kNan = std::numeric_limits<double>::quiet_NaN();

double Reduced(std::string_view op, const Doubles& values) {
  double total = op == "ReduceMax" ? -kInfinity : op == "ReduceMin" ? kInfinity : 0;
  for (const double x : values) {
    total = op == "ReduceMax"                             ? std::max(total, x)
            : op == "ReduceMin"                           ? std::min(total, x)
            : op == "ReduceL1"                            ? total + std::abs(x)
            : op == "ReduceL2" || op == "ReduceSumSquare" ? total + x * x
            : op == "ReduceLogSumExp"                     ? total + std::exp(x)
                                                          : total + x;
  }
  return op == "ReduceMean"            ? total / static_cast<double>(values.size())
         : op == "ReduceL2"            ? std::sqrt(total)
         : op.starts_with("ReduceLog") ? std::log(total)
                                       : total;
}

::testing::AssertionResult Reduces(const std::string& op, const Tensor& x, const Ints& axes) {
  const Tensor expected =
      ReduceAlong(x, axes, x.type(), [&](const Doubles& set) { return Reduced(op, set); });
  return Gives(RunNode({op, {{"noop_with_empty_axes", 1}}}, {x, Tensor::Vector(axes)}, 1, {1}),
               {expected}, 1e-5, 1e-6)
         << ": " << op << " of " << ToString(x.shape()) << " along " << ToString(axes);
}

TEST(Reduce, AnyAxesOfAnyShape) {
  Dice dice(1);
  ForEachSimdTarget([&] {
    for (int trial = 0; trial < 200; ++trial) {
      const ElementType type = dice.Pick({kFloat32, kFloat32, kFloat32, kFloat64, kInt32});
      Shape shape;
      Ints axes;
      for (int64_t axis = 0, rank = dice.Between(0, 5); axis < rank; ++axis) {
        const int64_t extent = dice.Pick<int64_t>({1, 2, 3, 7, 16, 21, 64, 83, 150});
        shape.push_back(type != kInt32 && dice.OneIn(30)      ? 0
                        : ElementCount(shape) * extent > 5000 ? 2
                                                              : extent);
        if (dice.OneIn(2)) axes.push_back(dice.OneIn(2) ? axis : axis - rank);
      }
      const char* op = dice.Pick({"ReduceSum", "ReduceMean", "ReduceSumSquare", "ReduceMax",
                                  "ReduceMin", "ReduceL1", "ReduceL2", "ReduceLogSumExp"});
      ASSERT_TRUE(Reduces(op, RandomTensor(dice.engine, type, shape, -2, 9), axes));
    }
  });
}

TEST(Reduce, LongAxesGoInPieces) {
  Dice dice(2);
  for (const Shape& shape : {Shape{2, 40'001, 1}, Shape{1, 12'001, 3}, Shape{2, 515, 70}}) {
    const Tensor x = RandomTensor(dice.engine, kFloat32, shape, 0, 1);
    for (const char* op : {"ReduceMean", "ReduceSumSquare", "ReduceMax"}) {
      EXPECT_TRUE(Reduces(op, x, {1}));
    }
  }
}

TEST(Reduce, ProductsAndNanReachEveryLane) {
  ForEachSimdTarget([] {
    for (int64_t place = 0; place < 83; place += 7) {
      Doubles values(83, 1);
      values[place] = -3;
      EXPECT_TRUE(
          Gives(RunNode({"ReduceProd", {{"keepdims", 0}}}, {FromDoubles(kFloat32, {83}, values)}),
                {Tensor::Scalar(-3.0f)}));
      values[place] = kNan;
      for (const char* op : {"ReduceMax", "ReduceMin"}) {
        EXPECT_TRUE(Gives(RunNode({op}, {FromDoubles(kFloat32, {83}, values)}),
                          {FromDoubles(kFloat32, {1}, {kNan})}));
      }
    }
  });
}

TEST(Reduce, EmptyIntegersAndBools) {
  const Tensor none = Tensor::Vector<int8_t>({});
  EXPECT_TRUE(Gives(RunNode({"ReduceMean"}, {none}), {Tensor::Vector<int8_t>({0})}));
  EXPECT_TRUE(Gives(RunNode({"ReduceMax"}, {none}), {Tensor::Vector<int8_t>({-128})}));
  const Tensor bools = FromDoubles(kBool, {2}, {7, 0});
  EXPECT_TRUE(Gives(RunNode({"ReduceMax"}, {bools}), {FromDoubles(kBool, {1}, {1})}));
  EXPECT_TRUE(Gives(RunNode({"ReduceMin"}, {bools}), {FromDoubles(kBool, {1}, {0})}));
}

TEST(Reduce, ArgMaxBreaksTiesEitherWay) {
  Dice dice(3);
  for (const ElementType type : {kFloat32, kUint8, kInt64}) {
    const Tensor x = FromDoubles(type, {3, 9, 4}, [&] {
      Doubles values(108);
      for (double& value : values) value = static_cast<double>(dice.Between(0, 3));
      return values;
    }());
    for (const int64_t axis : {0, 1, -1}) {
      const auto first_max = [](const Doubles& v) {
        return std::max_element(v.begin(), v.end()) - v.begin();
      };
      const auto last_min = [](const Doubles& v) {
        return v.rend() - std::min_element(v.rbegin(), v.rend()) - 1;
      };
      EXPECT_TRUE(Gives(RunNode({"ArgMax", {{"axis", axis}}}, {x}),
                        {ReduceAlong(x, {axis}, kInt64, first_max)}));
      EXPECT_TRUE(Gives(RunNode({"ArgMin", {{"axis", axis}, {"select_last_index", 1}}}, {x}),
                        {ReduceAlong(x, {axis}, kInt64, last_min)}));
    }
  }
}

TEST(Reduce, RunningTotals) {
  const Tensor x = Tensor::Of<float>({3, 2}, {1, 2, 3, 4, 5, 6});
  EXPECT_TRUE(
      Gives(RunNode({"CumProd", {{"reverse", 1}, {"exclusive", 1}}}, {x, Tensor::Scalar(0)}),
            {Tensor::Of<float>({3, 2}, {15, 24, 5, 6, 1, 1})}));
  const Tensor logarithms = TransformAlong(x, {0}, [](Doubles values) {
    double sum = 0;
    for (double& value : values) value = std::log(sum += std::exp(value));
    return values;
  });
  EXPECT_TRUE(Gives(RunNode({"LogCumSumExp"}, {x}), {logarithms}));
}

void ExpectSoftmax(const Tensor& x, int64_t axis) {
  SCOPED_TRACE(ToString(x.shape()));
  EXPECT_TRUE(Gives(RunNode({"Softmax", {{"axis", axis}}}, {x}),
                    {TransformAlong(x, {axis}, reference::SoftmaxOf)}));
  const Tensor logarithms = TransformAlong(x, {axis}, [](Doubles values) {
    values = reference::SoftmaxOf(values);
    for (double& value : values) value = std::log(value);
    return values;
  });
  EXPECT_TRUE(Gives(RunNode({"LogSoftmax", {{"axis", axis}}}, {x}), {logarithms}, 1e-5, 1e-6));
}

TEST(Softmax, RowsAndColumnsOfAnyLength) {
  Dice dice(4);
  ForEachSimdTarget([&] {
    for (const int64_t length : {0, 1, 2, 3, 4, 5, 16, 31, 83}) {
      for (const int64_t inner : {1, 3, 37}) {
        ExpectSoftmax(
            RandomTensor(dice.engine, kFloat32, {inner == 1 ? 37 : 2, length, inner}, 990, 1010),
            1);
      }
    }
  });
  ExpectSoftmax(RandomTensor(dice.engine, kFloat64, {3, 5}), 0);
  ExpectSoftmax(RandomTensor(dice.engine, kFloat32, {140'000}), 0);
}

TEST(Softmax, MaskedElementsGetNothing) {
  const Tensor x = FromDoubles(kFloat32, {2, 5}, {0, -kInfinity, -3e38, 0, -1e4, 1, 1, kNan, 1, 1});
  const Tensor y = FromDoubles(kFloat32, {2, 5}, {0.5, 0, 0, 0.5, 0, kNan, kNan, kNan, kNan, kNan});
  ForEachSimdTarget([&] { EXPECT_TRUE(Gives(RunNode({"Softmax"}, {x}), {y}, 0)); });
}

TEST(Softmax, OldOpsetsJoinTheLaterAxes) {
  Dice dice(5);
  const Tensor x = RandomTensor(dice.engine, kFloat32, {2, 3, 4});
  EXPECT_TRUE(Gives(RunNode({"Softmax", {}, "", 11}, {x}),
                    {TransformAlong(x, {1, 2}, reference::SoftmaxOf)}));
  EXPECT_TRUE(Gives(RunNode({"Softmax", {{"axis", 2}}, "", 11}, {x}),
                    {TransformAlong(x, {2}, reference::SoftmaxOf)}));
}

TEST(Reduce, RefusesBadAxes) {
  const Tensor x = Tensor::Vector<float>({1, 2});
  EXPECT_TRUE(IsRefused(RunNode({"ReduceSum"}, {x, Tensor::Vector(Ints{1})}), "axis 1"));
  EXPECT_TRUE(IsRefused(RunNode({"Softmax", {{"axis", -2}}}, {x}), "axis -2"));
  EXPECT_TRUE(IsRefused(RunNode({"CumSum"}, {x, Tensor::Vector(Ints{})}), "expected a scalar"));
  EXPECT_TRUE(IsRefused(RunNode({"ArgMax"}, {Tensor::Vector<float>({})}), "no element"));
}

}  // namespace
}  // namespace nnmux::testing
