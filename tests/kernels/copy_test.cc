// The operators that are strided copies, alone, and those that only change shapes.
#include "kernels/movement/copy.h"

#include <cstring>
#include <limits>
#include <numeric>

#include "graph/ops/movement.h"
#include "graph/ops/strided_copy.h"
#include "kernels/movement/copy_plane.h"
#include "tests/reference/movement.h"
#include "tests/support/movement_cases.h"

namespace nnmux::testing {
namespace {

using enum ElementType;
constexpr int64_t kHuge = std::numeric_limits<int64_t>::max();

// The bytes between the cells, and around the plane, must stay as they were.
void CheckPlane(const CopyPlane& plane, const Tensor& source) {
  constexpr int64_t kMargin = 64;
  const auto [outer, inner, cell] = plane;
  std::vector<std::byte> expected(outer.extent * outer.to + 2 * kMargin, std::byte{0x5a});
  std::vector<std::byte> actual = expected;
  for (int64_t i = 0; i < outer.extent; ++i) {
    for (int64_t j = 0; j < inner.extent; ++j) {
      std::memcpy(&expected[kMargin + i * outer.to + j * inner.to],
                  source.data() + i * outer.from + j * inner.from, cell);
    }
  }
  ChoosePlaneCopier(plane)(plane, source.data(), &actual[kMargin]);
  ASSERT_EQ(std::memcmp(actual.data(), expected.data(), actual.size()), 0)
      << outer.extent << " x " << inner.extent << " cells of " << cell << ", strides " << outer.from
      << " and " << inner.from;
}

TEST(CopyPlane, EveryPatternAtEveryEdge) {
  const Tensor source = TensorDice(1).Bytes(kUint8, {1 << 18});
  const Ints extents = {1, 2, 3, 4, 5, 7, 8, 9, 15, 16, 17, 32, 33, 63, 64, 65, 70};
  ForEachSimdTarget([&] {
    for (const int64_t cell : {1, 2, 4, 8}) {
      for (const int64_t rows : extents) {
        for (const int64_t n : extents) {
          for (const int64_t gap : {0, 1}) {
            const int64_t row = (n + gap) * cell;
            CheckPlane({{rows, cell, row}, {n, (rows + gap) * cell, cell}, cell}, source);
            if (rows > 3) continue;
            CheckPlane({{rows, cell, row}, {n, 0, cell}, cell}, source);
            CheckPlane({{rows, 2 * row, row}, {n, 2 * cell, cell}, cell}, source);
          }
        }
      }
    }
    for (int64_t cell = 1; cell < 1100; cell += cell < 200 ? 1 : 97) {
      CheckPlane({{2, 5 * cell, 4 * cell + 9}, {3, cell + 1, cell + 2}, cell}, source);
    }
  });
}

TEST(Transpose, MatchesReference) {
  ForEachSimdTarget([] {
    TensorDice dice(2);
    for (int trial = 0; trial < 200; ++trial) {
      const Shape shape = dice.ShapeOfRank(dice.Between(0, 5), trial % 10 == 0 ? 200'000 : 5000);
      const Tensor input = dice.Bytes(dice.Type(), shape);
      Ints permutation = AllAxes(shape.size());
      std::shuffle(permutation.begin(), permutation.end(), dice.engine);
      ASSERT_TRUE(GivesBits(RunNode({"Transpose", {{"perm", permutation}}}, {input}),
                            {reference::Transpose(input, permutation)}))
          << ToString(shape) << ToString(permutation);
    }
  });
}

TEST(Transpose, PicturesAcrossManyTasks) {
  for (const ElementType type : {kUint8, kFloat32}) {
    const Tensor planar = TensorDice(3).Bytes(type, {3, 301, 403});
    const Tensor packed = reference::Transpose(planar, {1, 2, 0});
    ForEachSimdTarget([&] {
      EXPECT_TRUE(GivesBits(RunNode({"Transpose", {{"perm", Ints{1, 2, 0}}}}, {planar}), {packed}));
      EXPECT_TRUE(GivesBits(RunNode({"Transpose", {{"perm", Ints{2, 0, 1}}}}, {packed}), {planar}));
    });
  }
}

// Cutting must stop at about one piece for each task, however unevenly the axes divide.
TEST(Transpose, PlansManyOddAxesInFewPieces) {
  Graph graph;
  Builder builder(graph);
  Value* input = graph.AddInput("", kUint8, Shape(13, 5));
  const Node& node = *builder.Op("Transpose", {input})->producer;
  const Step step = CopyStep(node, *RegionsOf(node), {.threads = 2});
  EXPECT_GT(step.tasks, 1000);
  EXPECT_LT(step.tasks, 100'000);
}

TEST(Slice, EverySecondElementUpToTheLastByte) {
  ForEachSimdTarget([] {
    TensorDice dice(4);
    for (int64_t count = 1; count < 140; ++count) {
      const Tensor input = dice.Bytes(dice.Type(), {2 * count - 1});
      ASSERT_TRUE(
          GivesBits(RunNode({"Slice"}, {input, List({0}), List({kHuge}), List({0}), List({2})}),
                    {reference::Slice(input, {0}, {2}, {count})}));
    }
  });
}

TEST(Slice, ClampsExtremeBoundsAndSteps) {
  const auto slice = [](int64_t start, int64_t end, int64_t step) {
    return RunNode({"Slice"},
                   {List({1, 2, 3, 4}), List({start}), List({end}), List({-1}), List({step})});
  };
  EXPECT_TRUE(GivesBits(slice(kHuge, -kHuge - 1, -1), {List({4, 3, 2, 1})}));
  EXPECT_TRUE(GivesBits(slice(-1, -kHuge, -kHuge - 1), {List({4})}));
  EXPECT_TRUE(GivesBits(slice(-kHuge, kHuge, kHuge), {List({1})}));
  EXPECT_TRUE(GivesBits(slice(3, 1, 1), {List({})}));
  EXPECT_TRUE(IsRefused(slice(0, 1, 0), "expected no 0"));
}

TEST(Concat, MatchesReferenceAndSplitUndoesIt) {
  TensorDice dice(5);
  for (int trial = 0; trial < 150; ++trial) {
    Shape shape = dice.ShapeOfRank(dice.Between(1, 4), trial % 10 == 0 ? 20'000 : 300);
    const int axis = dice.Between(0, std::ssize(shape) - 1);
    const ElementType type = dice.Type();
    Tensors parts;
    Ints sizes(dice.Between(1, 5));
    for (int64_t& size : sizes) {
      size = shape[axis] = dice.Pick({0, 1, 2, 3, 8, 21});
      parts.push_back(dice.Bytes(type, shape));
    }
    const Tensor whole = reference::Concat(parts, axis);
    ASSERT_TRUE(
        GivesBits(RunNode({"Concat", {{"axis", axis}}}, {parts.begin(), parts.end()}), {whole}));
    ASSERT_TRUE(
        GivesBits(RunNode({"Split", {{"axis", axis}}}, {whole, List(sizes)}, parts.size()), parts));
  }
}

TEST(Split, LastPartMayBeShorterOnlyWithNumOutputs) {
  EXPECT_TRUE(GivesBits(RunNode({"Split", {{"num_outputs", 2}}}, {List({1, 2, 3})}, 2),
                        {List({1, 2}), List({3})}));
  EXPECT_TRUE(IsRefused(RunNode({"Split"}, {List({1, 2, 3})}, 2), "equal parts"));
}

TEST(Pad, MatchesReference) {
  TensorDice dice(6);
  for (int trial = 0; trial < 400; ++trial) {
    const Shape shape = dice.ShapeOfRank(dice.Between(1, 3), trial % 20 == 0 ? 50'000 : 300);
    const std::string mode = dice.Pick({"constant", "edge", "reflect", "wrap"});
    const Tensor input = dice.Bytes(dice.Type(), shape);
    const Tensor value = dice.Bytes(input.type(), {});
    Ints pads;
    for (size_t i = 0; i < 2 * shape.size(); ++i) {
      const int64_t crop = dice.Between(0, (shape[i % shape.size()] - 1) / 2);
      pads.push_back(dice.Pick<int64_t>({0, 1, -crop, dice.Between(0, 13)}));
    }
    ASSERT_TRUE(GivesBits(RunNode({"Pad", {{"mode", mode}}}, {input, List(pads), value}),
                          {reference::Pad(input, pads, mode, value)}))
        << mode << ToString(shape) << ToString(pads);
  }
}

TEST(Pad, AxesOldFormsAndCropsPastTheEnd) {
  const Tensor row = Tensor::Of<float>({1, 2}, {1, 2});
  const Tensor padded = Tensor::Of<float>({1, 3}, {7, 1, 2});
  EXPECT_TRUE(
      GivesBits(RunNode({"Pad"}, {row, List({1, 0}), Tensor::Scalar(7.0F), List({-1})}), {padded}));
  EXPECT_TRUE(GivesBits(
      RunNode({"Pad", {{"pads", Ints{0, 1, 0, 0}}, {"value", 7.0F}}, "", 2}, {row}), {padded}));
  EXPECT_TRUE(GivesBits(RunNode({"Pad"}, {List({1, 2}), List({-3, 4})}), {List({0, 0, 0})}));
  EXPECT_TRUE(GivesBits(RunNode({"Pad"}, {List({}), List({1, 1})}), {List({0, 0})}));
}

TEST(CenterCropPad, PutsTheOddElementAtTheEnd) {
  EXPECT_TRUE(
      GivesBits(RunNode({"CenterCropPad"}, {List({1, 2, 3, 4, 5}), List({2})}), {List({2, 3})}));
  EXPECT_TRUE(GivesBits(RunNode({"CenterCropPad", {{"axes", Ints{-1}}}},
                                {Tensor::Of<int64_t>({1, 2}, {1, 2}), List({5})}),
                        {Tensor::Of<int64_t>({1, 5}, {0, 1, 2, 0, 0})}));
}

TEST(Repeating, TileAndExpandMatchReference) {
  ForEachSimdTarget([] {
    TensorDice dice(7);
    for (int trial = 0; trial < 60; ++trial) {
      const Shape shape = dice.ShapeOfRank(dice.Between(0, 4), trial % 10 == 0 ? 100'000 : 3000);
      Shape part;
      Ints repeats;
      for (const int64_t extent : shape) part.push_back(dice.Pick<int64_t>({1, extent}));
      Tensor input = dice.Bytes(dice.Type(), part);
      ASSERT_TRUE(
          GivesBits(RunNode({"Expand"}, {input, List(shape)}), {reference::Repeat(input, shape)}));
      for (size_t axis = 0; axis < shape.size(); ++axis) {
        part[axis] = std::gcd(shape[axis], dice.Between(1, 12));
        repeats.push_back(shape[axis] / part[axis]);
      }
      input = dice.Bytes(dice.Type(), part);
      ASSERT_TRUE(
          GivesBits(RunNode({"Tile"}, {input, List(repeats)}), {reference::Repeat(input, shape)}));
    }
  });
}

TEST(DepthToSpace, BothModesAndTheirInverses) {
  const Tensor deep = Tensor::Of<int8_t>({1, 8, 1, 1}, {0, 1, 2, 3, 4, 5, 6, 7});
  const std::pair<std::string, Tensor> cases[] = {
      {"DCR", Tensor::Of<int8_t>({1, 2, 2, 2}, {0, 2, 4, 6, 1, 3, 5, 7})},
      {"CRD", deep.Reshaped({1, 2, 2, 2})}};
  for (const auto& [mode, wide] : cases) {
    const Attributes attributes = {{"blocksize", 2}, {"mode", mode}};
    EXPECT_TRUE(GivesBits(RunNode({"DepthToSpace", attributes}, {deep}), {wide}));
    EXPECT_TRUE(GivesBits(RunNode({"SpaceToDepth", attributes}, {wide}), {deep}));
  }
}

TEST(Reshapes, GiveTheirShapes) {
  const Tensor x = TensorDice(8).Bytes(kFloat32, {2, 1, 3});
  EXPECT_TRUE(GivesBits(RunNode({"Reshape"}, {x, List({0, -1})}), {x.Reshaped({2, 3})}));
  EXPECT_TRUE(GivesBits(RunNode({"Flatten", {{"axis", 3}}}, {x}), {x.Reshaped({6, 1})}));
  EXPECT_TRUE(GivesBits(RunNode({"Squeeze"}, {x}), {x.Reshaped({2, 3})}));
  EXPECT_TRUE(GivesBits(RunNode({"Unsqueeze"}, {x, List({-1, 0})}), {x.Reshaped({1, 2, 1, 3, 1})}));
  EXPECT_TRUE(GivesBits(RunNode({"Shape", {{"start", -2}}}, {x}), {List({1, 3})}));
  EXPECT_TRUE(GivesBits(RunNode({"Size"}, {x}), {Tensor::Scalar<int64_t>(6)}));
  const Tensor yes = Tensor::Scalar(kBool, 1);
  EXPECT_TRUE(GivesBits(RunNode({"Dropout"}, {x, Tensor::Scalar(0.0F), yes}, 2),
                        {x, reference::Repeat(yes.Reshaped({1, 1, 1}), x.shape())}));
  EXPECT_TRUE(IsRefused(RunNode({"Dropout"}, {x, Tensor::Scalar(0.5F), yes}), "training mode"));
}

TEST(Copies, RefuseBadArguments) {
  const Tensor x = Zeros({2, 3});
  EXPECT_TRUE(
      IsRefused(RunNode({"Reshape"}, {x, List({4, -1})}), "cannot reshape [2,3] to [4,-1]"));
  EXPECT_TRUE(IsRefused(RunNode({"Reshape"}, {x, List({-1, -1})}), "but one -1"));
  EXPECT_TRUE(IsRefused(RunNode({"Reshape"}, {x, List({kHuge, kHuge, -1})}), "cannot reshape"));
  EXPECT_TRUE(IsRefused(RunNode({"Reshape"}, {x, List({6, 1, 0})}), "copies axis 2"));
  EXPECT_TRUE(IsRefused(RunNode({"Reshape"}, {Zeros({0, 3}), List({0, -1})}), "cannot reshape"));
  EXPECT_TRUE(IsRefused(RunNode({"Squeeze"}, {x, List({1})}), "extent 3, expected 1"));
  EXPECT_TRUE(IsRefused(RunNode({"Unsqueeze"}, {x, List({0, -4})}), "listed twice"));
  EXPECT_TRUE(IsRefused(RunNode({"Transpose", {{"perm", Ints{1, 1}}}}, {x}), "each axis once"));
  EXPECT_TRUE(IsRefused(RunNode({"Transpose", {{"perm", Ints{2, 1, 0}}}}, {x}), "the 2 axes"));
  EXPECT_TRUE(
      IsRefused(RunNode({"Concat", {{"axis", 0}}}, {x, Zeros({2, 4})}), "input 1 is [2,4]"));
  EXPECT_TRUE(IsRefused(RunNode({"Split"}, {x, List({3, -1})}, 2), "add up to 2"));
  EXPECT_TRUE(IsRefused(RunNode({"Slice"}, {x, List({0, 0}), List({1})}), "differ in length"));
  EXPECT_TRUE(IsRefused(RunNode({"Expand"}, {x, List({-1, 1, 1})}), "negative extent"));
  EXPECT_TRUE(IsRefused(RunNode({"Tile"}, {x, List({kHuge, kHuge})}), "over the limit"));
  EXPECT_TRUE(IsRefused(RunNode({"Pad"}, {x, List({kHuge, 0, kHuge, 0})}), "over the limit"));
  EXPECT_TRUE(IsRefused(RunNode({"Pad"}, {x, List({-2, 0, -1, 0})}), "more than all"));
  EXPECT_TRUE(
      IsRefused(RunNode({"Pad", {{"mode", "wrap"}}}, {List({}), List({1, 1})}), "empty axis"));
  EXPECT_TRUE(IsRefused(
      RunNode({"Pad", {{"mode", "edge"}}}, {Zeros(Shape(8, 2)), List(Ints(16, 1))}), "corners"));
  EXPECT_TRUE(IsRefused(RunNode({"DepthToSpace", {{"blocksize", 0}}}, {x}), "blocksize is 0"));
  EXPECT_TRUE(IsRefused(RunNode({"SpaceToDepth", {{"blocksize", 2}}}, {Zeros({1, 1, 3, 2})}),
                        "multiples of 2"));
}

TEST(StridedCopy, RefusesRegionsOutsideItsTensors) {
  const auto copy = [](const CopyRegion& region) {
    return RunBuilt(
        [&](Builder& builder, const Values& in) {
          return Values{AddStridedCopy(builder, in, {2}, {region})};
        },
        {List({1, 2, 3})});
  };
  EXPECT_TRUE(GivesBits(copy({.from = 2, .axes = {{2, -2, 1}}}), {List({3, 1})}));
  EXPECT_TRUE(IsRefused(copy({.from = 1, .axes = {{2, -2, 1}}}), "outside"));
  EXPECT_TRUE(IsRefused(copy({.to = 1, .axes = {{2, 1, 1}}}), "outside"));
  EXPECT_TRUE(IsRefused(copy({.input = -1, .axes = {{2, 1, 1}}}), "outside"));
  EXPECT_TRUE(IsRefused(copy({}), "hold 1 elements, expected 2"));
}

}  // namespace
}  // namespace nnmux::testing
