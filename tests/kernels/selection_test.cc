// The operators that select by value.
#include <cmath>
#include <limits>
#include <numeric>

#include "tests/reference/movement.h"
#include "tests/support/movement_cases.h"

namespace nnmux::testing {
namespace {

using enum ElementType;
constexpr int64_t kHuge = std::numeric_limits<int64_t>::max();

// With many ties and, for floats, the values that break a naive comparison.
Tensor AwkwardValues(TensorDice& dice, const Shape& shape) {
  const ElementType type =
      dice.Pick({kFloat32, kFloat32, kFloat64, kInt8, kUint16, kInt32, kInt64});
  Tensor values = dice.Numbers(type, shape, type == kUint16 ? 0 : -100, 100);
  for (int64_t i = 0; IsFloat(type) && i < values.count(); i += dice.Between(1, 20)) {
    const float special = dice.Pick({NAN, -NAN, INFINITY, -INFINITY, 0.0F, -0.0F});
    if (type == kFloat32) values.mutable_data<float>()[i] = special;
    if (type == kFloat64) values.mutable_data<double>()[i] = special;
  }
  return values;
}

TEST(TopK, MatchesReference) {
  TensorDice dice(1);
  for (int trial = 0; trial < 150; ++trial) {
    Shape shape = dice.ShapeOfRank(dice.Between(1, 3), trial % 3 == 0 ? 6 : 1000);
    const int axis = dice.Between(0, std::ssize(shape) - 1);
    if (trial % 3 == 0) shape[axis] = dice.Between(500, 20'000);
    const Tensor input = AwkwardValues(dice, shape);
    const int64_t k =
        dice.Pick<int64_t>({1, shape[axis], shape[axis] / 10, dice.Between(0, shape[axis])});
    const int largest = dice.Between(0, 1);
    const Tensor indices = reference::TopK(input, k, axis, largest != 0);
    ASSERT_TRUE(
        GivesBits(RunNode({"TopK", {{"axis", axis}, {"largest", largest}}}, {input, List({k})}, 2),
                  {reference::GatherElements(input, indices, axis), indices}))
        << ToString(shape) << " k " << k;
  }
}

TEST(TopK, LongListsInAnyOrder) {
  constexpr int64_t kLength = 150'000;
  std::vector<float> ramp(kLength);
  std::iota(ramp.begin(), ramp.end(), 0.0F);
  for (const Tensor& input :
       {Tensor::Vector(ramp), Zeros({kLength}), TensorDice(6).Bytes(kFloat32, {kLength})}) {
    for (const int largest : {0, 1}) {
      const Tensor indices = reference::TopK(input, 300, 0, largest != 0);
      EXPECT_TRUE(GivesBits(RunNode({"TopK", {{"largest", largest}}}, {input, List({300})}, 2),
                            {reference::GatherElements(input, indices, 0), indices}));
    }
  }
}

TEST(TopK, OldFormAndBadK) {
  EXPECT_TRUE(GivesBits(RunNode({"TopK", {{"k", 2}}, "", 9}, {List({1, 3, 2})}), {List({3, 2})}));
  EXPECT_TRUE(IsRefused(RunNode({"TopK"}, {List({1}), List({2})}, 2), "K is 2, expected 0 to 1"));
  EXPECT_TRUE(IsRefused(RunNode({"TopK"}, {List({1}), List({-1})}, 2), "K is -1"));
}

TEST(Selection, TakesHalfFloats) {
  const Tensor halves =
      Tensor::Copy(kFloat16, {3}, std::vector<uint16_t>{0x8000, 0x3c00, 0x3c00}.data());
  EXPECT_TRUE(GivesBits(RunNode({"NonZero"}, {halves}), {Tensor::Of<int64_t>({1, 2}, {1, 2})}));
  EXPECT_TRUE(
      GivesBits(RunNode({"Unique"}, {halves}), {reference::Gather(halves, List({0, 1}), 0)}));
  EXPECT_TRUE(GivesBits(RunNode({"TopK"}, {halves, List({1})}, 2),
                        {reference::Gather(halves, List({1}), 0), List({1})}));
}

TEST(NonZero, MatchesReference) {
  TensorDice dice(2);
  for (int trial = 0; trial < 60; ++trial) {
    const Shape shape = dice.ShapeOfRank(dice.Between(0, 4), trial % 5 == 0 ? 200'000 : 500);
    const Tensor input =
        trial % 2 == 0 ? AwkwardValues(dice, shape) : dice.Numbers(kBool, shape, 0, 1);
    ASSERT_TRUE(GivesBits(RunNode({"NonZero"}, {input}), {reference::NonZero(input)}));
  }
  EXPECT_TRUE(GivesBits(RunNode({"NonZero"}, {Zeros({3, 2})}), {Zeros({2, 0}, kInt64)}));
  EXPECT_TRUE(GivesBits(RunNode({"NonZero"}, {Zeros({3, 0})}), {Zeros({2, 0}, kInt64)}));
}

TEST(Compress, TakesWhatTheConditionCovers) {
  const auto condition = [](const std::vector<uint8_t>& bytes) {
    return Tensor::Copy(kBool, {std::ssize(bytes)}, bytes.data());
  };
  const Tensor data = Tensor::Of<int64_t>({2, 2}, {1, 2, 3, 4});
  EXPECT_TRUE(GivesBits(RunNode({"Compress"}, {data, condition({0, 255, 1})}), {List({2, 3})}));
  EXPECT_TRUE(GivesBits(RunNode({"Compress", {{"axis", -1}}}, {data, condition({0, 1})}),
                        {Tensor::Of<int64_t>({2, 1}, {2, 4})}));
  EXPECT_TRUE(GivesBits(RunNode({"Compress"}, {data, condition({})}), {List({})}));
  EXPECT_TRUE(IsRefused(RunNode({"Compress", {{"axis", 0}}}, {data, condition({0, 0, 1})}),
                        "out of range"));
  EXPECT_TRUE(IsRefused(RunNode({"Compress"}, {data, Zeros({2, 2}, kBool)}), "expected rank 1"));
}

TEST(Unique, MatchesReference) {
  TensorDice dice(3);
  for (int trial = 0; trial < 60; ++trial) {
    const Tensor input = AwkwardValues(dice, {dice.Between(0, trial % 3 == 0 ? 20'000 : 20)});
    const int sorted = dice.Between(0, 1);
    Tensors expected = reference::Unique(input, sorted != 0);
    expected.insert(expected.begin(), reference::Gather(input, expected[0], 0));
    ASSERT_TRUE(GivesBits(RunNode({"Unique", {{"sorted", sorted}}}, {input}, 4), expected));
  }
}

TEST(Unique, ComparesWholeSlices) {
  EXPECT_TRUE(GivesBits(
      RunNode({"Unique", {{"axis", 1}}}, {Tensor::Of<int64_t>({2, 3}, {1, 1, 1, 5, 4, 5})}, 4),
      {Tensor::Of<int64_t>({2, 2}, {1, 1, 4, 5}), List({1, 0}), List({1, 0, 1}), List({1, 2})}));
}

// Whole coordinates make every area exact, so ratios at the threshold are judged alike.
Tensor RandomBoxes(TensorDice& dice, int64_t batch, int64_t count, int64_t field) {
  std::vector<float> corners;
  for (int64_t i = 0; i < batch * count; ++i) {
    const float top = dice.Between(-field, field);
    const float left = dice.Between(-field, field);
    corners.insert(corners.end(),
                   {top, left, top + dice.Between(0, 20), left + dice.Between(0, 20)});
  }
  return Tensor::Of({batch, count, 4}, corners);
}

TEST(NonMaxSuppression, MatchesReference) {
  TensorDice dice(4);
  for (int trial = 0; trial < 60; ++trial) {
    const int64_t batch = dice.Between(1, 2);
    const int64_t count = dice.Between(0, trial % 4 == 0 ? 4000 : 70);
    const Tensor boxes = RandomBoxes(dice, batch, count, dice.Pick({5, 40, 1000}));
    const Tensor scores = dice.Numbers(kFloat32, {batch, dice.Between(1, 3), count}, 0, 1);
    const int64_t most = dice.Pick<int64_t>({-1, 1, 17, 500, kHuge, kHuge});
    const float overlap = dice.Pick({0.0F, 0.25F, 0.5F, 1.0F});
    const float least = dice.Pick({-1.0F, 0.3F, 0.95F});
    const Tensor expected = reference::NonMaxSuppression(boxes, scores, most, overlap, least);
    const std::vector<std::optional<Tensor>> inputs = {
        boxes, scores, List({most}), Tensor::Scalar(overlap), Tensor::Scalar(least)};
    ForEachSimdTarget(
        [&] { ASSERT_TRUE(GivesBits(RunNode({"NonMaxSuppression"}, inputs), {expected})); });
  }
}

TEST(NonMaxSuppression, SurvivesAnyBits) {
  TensorDice dice(5);
  const std::vector<std::optional<Tensor>> inputs = {
      dice.Bytes(kFloat32, {1, 3000, 4}), dice.Bytes(kFloat32, {1, 1, 3000}), List({kHuge})};
  const absl::StatusOr<Tensors> result = RunNode({"NonMaxSuppression"}, inputs);
  ASSERT_TRUE(result.ok()) << result.status();
  const Ints rows = result->at(0).ToInts();
  ASSERT_FALSE(rows.empty());
  EXPECT_LT(*std::max_element(rows.begin(), rows.end()), 3000);
}

// Boxes with no area hide nothing, so each would meet all before it.
TEST(NonMaxSuppression, GivesUpOnEndlessComparisons) {
  if (std::getenv("QEMU_CPU") != nullptr)
    GTEST_SKIP() << "reaching the limit takes minutes in qemu";
  constexpr int64_t kBoxes = 100'000;
  EXPECT_TRUE(IsRefused(
      RunNode({"NonMaxSuppression"}, {Zeros({1, kBoxes, 4}), Zeros({1, 1, kBoxes}), List({kHuge})}),
      "comparisons of boxes"));
}

TEST(NonMaxSuppression, RefusesBadArguments) {
  const Tensor boxes = Zeros({1, 2, 4});
  const Tensor scores = Zeros({1, 1, 2});
  const NodeSpec spec{"NonMaxSuppression"};
  EXPECT_TRUE(IsRefused(RunNode(spec, {boxes, Zeros({1, 1, 3})}), "scores is [1,1,3]"));
  EXPECT_TRUE(IsRefused(RunNode(spec, {boxes, scores, List({})}), "expected one element"));
  EXPECT_TRUE(IsRefused(RunNode(spec, {boxes, scores, List({1}), Tensor::Scalar(NAN)}),
                        "iou_threshold is nan"));
}

}  // namespace
}  // namespace nnmux::testing
