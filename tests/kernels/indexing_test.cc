// The Gather and Scatter operators, and those that generate patterns.
#include <cmath>
#include <limits>

#include "tests/reference/movement.h"
#include "tests/support/movement_cases.h"

namespace nnmux::testing {
namespace {

using enum ElementType;
constexpr int64_t kHuge = std::numeric_limits<int64_t>::max();

Tensor Matrix(int64_t rows, const Ints& values) {
  return Tensor::Of({rows, std::ssize(values) / rows}, values);
}

int64_t MostElements(int trial) { return trial % 10 == 0 ? 60'000 : 500; }

std::string AnyReduction(TensorDice& dice) {
  return dice.Pick({"none", "add", "mul", "max", "min"});
}

TEST(Gather, MatchesReference) {
  TensorDice dice(1);
  for (int trial = 0; trial < 150; ++trial) {
    const Tensor data = dice.Bytes(dice.Type(), dice.ShapeOfRank(dice.Between(1, 3), 2000));
    const int axis = dice.Between(0, std::ssize(data.shape()) - 1);
    const Tensor indices =
        dice.Indices(dice.ShapeOfRank(dice.Between(0, 2), 40), data.shape()[axis]);
    const Tensor expected = reference::Gather(data, indices, axis);
    ASSERT_TRUE(GivesBits(RunNode({"Gather", {{"axis", axis}}}, {data, indices}), {expected}));
    ASSERT_TRUE(
        GivesBits(RunNode({"Gather", {{"axis", axis}}}, {data, indices}, 1, {1}), {expected}));
  }
}

TEST(ElementIndices, GatherAndScatterMatchReference) {
  TensorDice dice(2);
  for (int trial = 0; trial < 100; ++trial) {
    Shape shape = dice.ShapeOfRank(dice.Between(1, 4), MostElements(trial));
    const Tensor data = dice.Bytes(dice.Type(), shape);
    const Tensor floats = dice.Numbers(kFloat32, shape, -1, 1);
    const int axis = dice.Between(0, std::ssize(shape) - 1);
    for (int64_t& extent : shape) extent -= dice.Between(0, extent / 2);
    shape[axis] += dice.Between(0, 3);
    const Tensor indices = dice.Indices(shape, data.shape()[axis]);
    ASSERT_TRUE(GivesBits(RunNode({"GatherElements", {{"axis", axis}}}, {data, indices}),
                          {reference::GatherElements(data, indices, axis)}));
    const Tensor updates = dice.Numbers(kFloat32, shape, -1, 1);
    const std::string reduction = AnyReduction(dice);
    ASSERT_TRUE(GivesBits(RunNode({"ScatterElements", {{"axis", axis}, {"reduction", reduction}}},
                                  {floats, indices, updates}),
                          {reference::ScatterElements(floats, indices, updates, axis, reduction)}));
  }
}

TEST(TupleIndices, GatherAndScatterMatchReference) {
  TensorDice dice(3);
  for (int trial = 0; trial < 100; ++trial) {
    const Shape shape = dice.ShapeOfRank(dice.Between(1, 4), MostElements(trial));
    const int batch = dice.Between(0, std::ssize(shape) - 1);
    Shape tuples(shape.begin(), shape.begin() + batch);
    tuples.insert(tuples.end(), {dice.Between(0, 7), dice.Between(0, std::ssize(shape) - batch)});
    const Tensor indices = dice.Indices(tuples, *std::min_element(shape.begin(), shape.end()));
    const Tensor data = dice.Numbers(kFloat32, shape, -1, 1);
    const Tensor gathered = reference::GatherNd(data, indices, batch);
    ASSERT_TRUE(
        GivesBits(RunNode({"GatherND", {{"batch_dims", batch}}}, {data, indices}), {gathered}));
    if (batch != 0) continue;
    const Tensor updates = dice.Numbers(kFloat32, gathered.shape(), -1, 1);
    const std::string reduction = AnyReduction(dice);
    ASSERT_TRUE(
        GivesBits(RunNode({"ScatterND", {{"reduction", reduction}}}, {data, indices, updates}),
                  {reference::ScatterNd(data, indices, updates, reduction)}));
  }
}

TEST(Scatter, ReducesOtherTypes) {
  const auto add = [](const Tensor& value) {
    const Tensor list = value.Reshaped({1});
    return RunNode({"ScatterElements", {{"reduction", "add"}}}, {list, List({0}), list});
  };
  EXPECT_TRUE(GivesBits(add(List({kHuge})), {List({-2})}));
  EXPECT_TRUE(GivesBits(add(Tensor::Scalar(kBool, 1)), {Tensor::Scalar(kBool, 1).Reshaped({1})}));
  EXPECT_TRUE(
      GivesBits(add(Tensor::Scalar(kFloat16, 1.5)), {Tensor::Scalar(kFloat16, 3).Reshaped({1})}));
}

TEST(Scatter, MeanCountsTheOldValueAndRoundsDown) {
  const NodeSpec by_elements{"ScatterElements", {{"reduction", "mean"}}};
  EXPECT_TRUE(GivesBits(
      RunNode(by_elements, {List({kHuge, -1, 7}), List({0, 1, 0}), List({kHuge, -2, kHuge - 1})}),
      {List({kHuge - 1, -2, 7})}));
  EXPECT_TRUE(GivesBits(
      RunNode({"ScatterND", {{"reduction", "mean"}}},
              {Tensor::Vector<float>({1, 5}), Matrix(2, {0, -2}), Tensor::Vector<float>({2, 6})}),
      {Tensor::Vector<float>({3, 5})}));
  EXPECT_TRUE(IsRefused(RunNode(by_elements, {Zeros({1}, kBool), List({0}), Zeros({1}, kBool)}),
                        "data is bool"));
}

TEST(Indices, OutOfRangeFailTheRun) {
  const Tensor data = List({1, 2, 3});
  for (const int64_t index : {int64_t{3}, int64_t{-4}, kHuge, -kHuge - 1}) {
    const std::string reason =
        Cat("index ", index, " (element 1 of indices) is out of range, expected -3 to 2");
    const Tensor list = List({0, index});
    const Tensor tuples = list.Reshaped({2, 1});
    EXPECT_TRUE(IsRefused(RunNode({"Gather"}, {data, list}), reason));
    EXPECT_TRUE(IsRefused(RunNode({"GatherElements"}, {data, list}), reason));
    EXPECT_TRUE(IsRefused(RunNode({"GatherND"}, {data, tuples}), reason));
    EXPECT_TRUE(IsRefused(RunNode({"Scatter"}, {data, list, list}), reason));
    EXPECT_TRUE(IsRefused(RunNode({"ScatterND"}, {data, tuples, list}), reason));
    EXPECT_TRUE(IsRefused(RunNode({"Gather"}, {data, list}, 1, {1}), reason));
  }
  EXPECT_TRUE(IsRefused(RunNode({"Gather"}, {List({}), List({0})}), "out of range"));
}

TEST(Indices, OfTheWrongShapeOrTypeAreRefused) {
  const Tensor data = Zeros({2, 3});
  EXPECT_TRUE(IsRefused(RunNode({"Gather"}, {data, data}), "expected int32 or int64"));
  EXPECT_TRUE(IsRefused(RunNode({"Gather"}, {Zeros({}), List({0})}), "out of range for rank 0"));
  EXPECT_TRUE(IsRefused(RunNode({"GatherElements"}, {data, Zeros({1, 4}, kInt64)}), "to fit in"));
  EXPECT_TRUE(IsRefused(RunNode({"GatherND"}, {data, List({0, 0, 0})}), "at most 2"));
  EXPECT_TRUE(IsRefused(RunNode({"GatherND", {{"batch_dims", 1}}}, {data, Zeros({3, 1}, kInt64)}),
                        "batch_dims"));
  EXPECT_TRUE(IsRefused(RunNode({"ScatterND"}, {data, List({0}), data}), "expected [3]"));
}

TEST(ReverseSequence, ReversesEachPrefix) {
  const Tensor data = Matrix(2, {1, 2, 3, 4, 5, 6});
  EXPECT_TRUE(GivesBits(RunNode({"ReverseSequence"}, {data, List({2, 0, 1})}),
                        {Matrix(2, {4, 2, 3, 1, 5, 6})}));
  const NodeSpec by_rows{"ReverseSequence", {{"batch_axis", 0}, {"time_axis", 1}}};
  EXPECT_TRUE(GivesBits(RunNode(by_rows, {data, List({3, 2})}), {Matrix(2, {3, 2, 1, 5, 4, 6})}));
  EXPECT_TRUE(IsRefused(RunNode(by_rows, {data, List({3, 4})}), "sequence_lens[1] is 4"));
}

TEST(TensorScatter, WritesFromEachStart) {
  const auto write = [](const char* mode, const Ints& starts) {
    return RunNode({"TensorScatter", {{"axis", 1}, {"mode", mode}}},
                   {Zeros({2, 3}, kInt64), Matrix(2, {1, 2, 3, 4}), List(starts)});
  };
  EXPECT_TRUE(GivesBits(write("linear", {0, 1}), {Matrix(2, {1, 2, 0, 0, 3, 4})}));
  EXPECT_TRUE(GivesBits(write("circular", {2, kHuge}), {Matrix(2, {2, 0, 1, 0, 3, 4})}));
  EXPECT_TRUE(IsRefused(write("linear", {0, 2}), "write_indices[1] is 2, expected 0 to 1"));
}

TEST(Col2Im, SumsOverlappingPatches) {
  const Tensor columns = Tensor::Of<float>({1, 4, 2}, {1, 2, 3, 4, 5, 6, 7, 8});
  EXPECT_TRUE(GivesBits(RunNode({"Col2Im"}, {columns, List({2, 3}), List({2, 2})}),
                        {Tensor::Of<float>({1, 1, 2, 3}, {1, 5, 4, 5, 13, 8})}));
  EXPECT_TRUE(
      IsRefused(RunNode({"Col2Im"}, {columns, List({3, 3}), List({2, 2})}), "expected [N,C*4,4]"));
}

TEST(Range, CountsExactlyAndRefusesEndlessOnes) {
  const auto range = []<typename T>(T start, T limit, T delta) {
    return RunNode({"Range"},
                   {Tensor::Scalar(start), Tensor::Scalar(limit), Tensor::Scalar(delta)});
  };
  EXPECT_TRUE(GivesBits(range(-kHuge, kHuge, kHuge), {List({-kHuge, 0})}));
  EXPECT_TRUE(GivesBits(range(kHuge - 2, kHuge, int64_t{1}), {List({kHuge - 2, kHuge - 1})}));
  EXPECT_TRUE(GivesBits(range(5, 0, -3), {Tensor::Vector<int32_t>({5, 2})}));
  EXPECT_TRUE(GivesBits(range(1.0F, 0.0F, 1.0F), {Zeros({0})}));
  EXPECT_TRUE(GivesBits(range(0.0, 1.1, 0.5), {Tensor::Vector<double>({0, 0.5, 1})}));
  EXPECT_TRUE(IsRefused(range(0, 1, 0), "delta other than 0"));
  EXPECT_TRUE(IsRefused(range(0.0F, NAN, 1.0F), "finite"));
  EXPECT_TRUE(IsRefused(range(0.0F, INFINITY, 1.0F), "over the limit"));
}

TEST(Patterns, DiagonalsAnywhere) {
  const Tensor data = Matrix(2, {1, 2, 3, 4, 5, 6});
  const Tensor zeros = Zeros({2, 3}, kInt64);
  EXPECT_TRUE(GivesBits(RunNode({"EyeLike", {{"k", 1}}}, {data}), {Matrix(2, {0, 1, 0, 0, 0, 1})}));
  EXPECT_TRUE(GivesBits(RunNode({"EyeLike", {{"k", kHuge}}}, {data}), {zeros}));
  EXPECT_TRUE(GivesBits(RunNode({"Trilu"}, {data}), {Matrix(2, {1, 2, 3, 0, 5, 6})}));
  EXPECT_TRUE(GivesBits(RunNode({"Trilu"}, {data, Tensor::Scalar(kHuge)}), {zeros}));
  EXPECT_TRUE(GivesBits(RunNode({"Trilu", {{"upper", 0}}}, {data, Tensor::Scalar(kHuge)}), {data}));
  EXPECT_TRUE(IsRefused(RunNode({"Trilu"}, {List({1})}), "rank >= 2"));
}

TEST(Patterns, TriangleAcrossManyTasks) {
  constexpr int64_t kSide = 701;
  const Tensor data = TensorDice(4).Numbers(kFloat32, {kSide, kSide}, 1, 2);
  std::vector<float> expected = data.ToFloats();
  for (int64_t i = 0; i < data.count(); ++i) {
    if (i % kSide > i / kSide) expected[i] = 0;
  }
  EXPECT_TRUE(
      GivesBits(RunNode({"Trilu", {{"upper", 0}}}, {data}), {Tensor::Of(data.shape(), expected)}));
}

TEST(Patterns, OneHotIgnoresIndicesOutOfRange) {
  const std::vector<std::optional<Tensor>> inputs = {List({1, -2, 2, -kHuge - 1}),
                                                     Tensor::Scalar(2.0F), List({5, 9})};
  EXPECT_TRUE(GivesBits(RunNode({"OneHot"}, inputs), {Matrix(4, {5, 9, 9, 5, 5, 5, 5, 5})}));
  EXPECT_TRUE(
      GivesBits(RunNode({"OneHot", {{"axis", 0}}}, inputs), {Matrix(2, {5, 9, 5, 5, 9, 5, 5, 5})}));
  EXPECT_TRUE(
      GivesBits(RunNode({"OneHot", {}, "", 9}, inputs), {Matrix(4, {5, 9, 5, 5, 5, 5, 5, 5})}));
  EXPECT_TRUE(IsRefused(RunNode({"OneHot"}, {inputs[0], List({0}), inputs[2]}), "depth is 0"));
}

TEST(Patterns, ConstantOfShape) {
  EXPECT_TRUE(GivesBits(RunNode({"ConstantOfShape"}, {List({})}), {Zeros({})}));
  EXPECT_TRUE(
      GivesBits(RunNode({"ConstantOfShape", {{"value", List({7})}}}, {List({2})}), {List({7, 7})}));
  EXPECT_TRUE(IsRefused(RunNode({"ConstantOfShape"}, {List({kHuge})}), "over the limit"));
}

}  // namespace
}  // namespace nnmux::testing
