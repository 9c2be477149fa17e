#include <cmath>

#include "tests/reference/math.h"
#include "tests/support/dice.h"
#include "tests/support/run_node.h"

namespace nnmux::testing {
namespace {

using enum ElementType;
using reference::Doubles;
using reference::MapElements;

constexpr double kEpsilon = 1e-5;

Tensor Standardized(const Tensor& x, const Ints& axes, bool center = true) {
  return reference::TransformAlong(x, axes, [&](Doubles values) {
    return reference::Standardized(std::move(values), kEpsilon, center);
  });
}

Tensor Affine(const Tensor& x, const Tensor& scale, const Tensor& bias = Tensor::Scalar(0.0)) {
  return MapElements({x, scale, bias}, x.type(),
                     [](const Doubles& v) { return v[0] * v[1] + v[2]; });
}

void ExpectRowNorms(Dice& dice, ElementType type, const Shape& shape, const Ints& axes,
                    const Shape& scale_shape) {
  SCOPED_TRACE(ToString(shape) + " scaled by " + ToString(scale_shape));
  // A mean far from 0 would spoil a variance taken in one pass.
  const Tensor x = RandomTensor(dice.engine, type, shape, 90, 110);
  const Tensor scale = RandomTensor(dice.engine, type, scale_shape);
  const Tensor bias = RandomTensor(dice.engine, type, scale_shape);
  const Attributes attributes = {{"axis", axes[0]}};
  EXPECT_TRUE(Gives(RunNode({"LayerNormalization", attributes}, {x, scale, bias}),
                    {Affine(Standardized(x, axes), scale, bias)}, 3e-5));
  EXPECT_TRUE(Gives(RunNode({"RMSNormalization", attributes}, {x, scale}),
                    {Affine(Standardized(x, axes, false), scale)}));
}

TEST(Normalize, RowsOfAnyLength) {
  Dice dice(1);
  ForEachSimdTarget([&] {
    for (const int64_t length : {0, 1, 3, 16, 31, 64, 83, 384}) {
      ExpectRowNorms(dice, kFloat32, {7, length}, {-1}, {length});
    }
  });
}

TEST(Normalize, RowsWithAnyScaleOrType) {
  Dice dice(2);
  for (const Shape& scale : {Shape{}, {4}, {4, 1}, {4, 4}, {1, 4, 4}, {4, 1, 4}, {4, 4, 1}}) {
    ExpectRowNorms(dice, kFloat32, {4, 4, 4}, {1, 2}, scale);
    ExpectRowNorms(dice, kFloat32, {4, 4, 4}, {2}, scale);
  }
  ExpectRowNorms(dice, kFloat64, {3, 5}, {-1}, {5});
  ExpectRowNorms(dice, kFloat32, {1, 140'000}, {-1}, {});
}

TEST(Normalize, BatchNormOfAnyRank) {
  Dice dice(3);
  for (const Shape& shape : {Shape{5, 3}, {2, 3, 7}, {2, 3, 0, 2}, {1, 3, 2, 4, 5}}) {
    Tensors in = {RandomTensor(dice.engine, kFloat32, shape)};
    Tensors aligned = in;
    Shape channels(shape.size() - 1, 1);
    channels[0] = 3;
    for (int index = 0; index < 4; ++index) {
      in.push_back(RandomTensor(dice.engine, kFloat32, {3}, 0.1, 2));
      aligned.push_back(in.back().Reshaped(channels));
    }
    const Tensor expected = MapElements(aligned, kFloat32, [](const Doubles& v) {
      return (v[0] - v[3]) / std::sqrt(v[4] + kEpsilon) * v[1] + v[2];
    });
    for (const InputSet constants : {InputSet{}, InputSet{1, 2, 3, 4}}) {
      EXPECT_TRUE(
          Gives(RunNode({"BatchNormalization"}, {in.begin(), in.end()}, 1, constants), {expected}));
    }
  }
}

TEST(Normalize, InstancesAndGroups) {
  Dice dice(4);
  const Tensor x = RandomTensor(dice.engine, kFloat32, {2, 6, 5, 3});
  const Tensor scale = RandomTensor(dice.engine, kFloat32, {6});
  const Tensor bias = RandomTensor(dice.engine, kFloat32, {6});
  const auto per_channel = [&](const Tensor& normal) {
    return Affine(normal.Reshaped(x.shape()), scale.Reshaped({6, 1, 1}), bias.Reshaped({6, 1, 1}));
  };
  EXPECT_TRUE(Gives(RunNode({"InstanceNormalization"}, {x, scale, bias}),
                    {per_channel(Standardized(x, {2, 3}))}));
  const Tensor groups = Standardized(x.Reshaped({2, 2, 45}), {2});
  EXPECT_TRUE(Gives(RunNode({"GroupNormalization", {{"num_groups", 2}}}, {x, scale, bias}),
                    {per_channel(groups)}));
  const Tensor per_group = Tensor::Vector<float>({2, -3});
  const Tensor column = per_group.Reshaped({2, 1});
  EXPECT_TRUE(
      Gives(RunNode({"GroupNormalization", {{"num_groups", 2}}, "", 18}, {x, per_group, per_group}),
            {Affine(groups, column, column).Reshaped(x.shape())}));
}

TEST(Normalize, LpNormOfZerosIsZero) {
  const Tensor x = Tensor::Of<float>({2, 2}, {3, -4, 0, 0});
  EXPECT_TRUE(
      Gives(RunNode({"LpNormalization"}, {x}), {Tensor::Of<float>({2, 2}, {0.6, -0.8, 0, 0})}));
  EXPECT_TRUE(Gives(RunNode({"LpNormalization", {{"p", 1}, {"axis", 0}}}, {x}),
                    {Tensor::Of<float>({2, 2}, {1, -1, 0, 0})}));
}

TEST(Normalize, LrnWithAnEvenWindowLooksAhead) {
  const NodeSpec lrn = {"LRN", {{"size", 2}, {"alpha", 2.0f}, {"beta", 1.0f}}};
  EXPECT_TRUE(Gives(RunNode(lrn, {Tensor::Of<float>({1, 3}, {1, 2, 3})}),
                    {Tensor::Of<float>({1, 3}, {1.0 / 6, 2.0 / 14, 3.0 / 10})}));
}

TEST(Normalize, RefusesBadNodes) {
  const Tensor x = Tensor::Of<float>({1, 3}, {1, 2, 3});
  const Tensor two = Tensor::Vector<float>({1, 2});
  const Tensor three = x.Reshaped({3});
  EXPECT_TRUE(IsRefused(RunNode({"LayerNormalization"}, {x, two}), "input 1 has shape [2]"));
  EXPECT_TRUE(IsRefused(RunNode({"BatchNormalization"}, {x, three, three, two, three}),
                        "input 3 has shape [2]"));
  for (const int64_t groups : {0, -1, 2}) {
    EXPECT_TRUE(
        IsRefused(RunNode({"GroupNormalization", {{"num_groups", groups}}}, {x, three, three}),
                  "num_groups"));
  }
  EXPECT_TRUE(IsRefused(RunNode({"LRN", {{"size", 0}}}, {x}), "size is 0"));
}

}  // namespace
}  // namespace nnmux::testing
