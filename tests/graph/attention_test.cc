#include <cmath>

#include "tests/support/run_node.h"

namespace nnmux::testing {
namespace {

using enum ElementType;

Tensor Floats(const Shape& shape, const std::vector<float>& values) {
  return Tensor::Of(shape, values);
}

// With queries of zeros, each output is the mean of the values that its query may see.
absl::StatusOr<Tensors> MeansOfVisibleValues(Attributes attributes,
                                             const std::optional<Tensor>& mask,
                                             const std::optional<Tensor>& key_counts = {}) {
  const Tensor values = Floats({1, 1, 3, 1}, {2, 4, 12});
  return RunNode({"Attention", std::move(attributes)},
                 {Floats({1, 1, 2, 1}, {0, 0}), values, values, mask, {}, {}, key_counts});
}

Tensors Means(float first, float second) { return {Floats({1, 1, 2, 1}, {first, second})}; }

TEST(Attention, MasksWindowsAndCountsHideKeys) {
  EXPECT_TRUE(Gives(MeansOfVisibleValues({}, {}), Means(6, 6)));
  EXPECT_TRUE(Gives(MeansOfVisibleValues({{"is_causal", 1}}, {}), Means(2, 3)));
  EXPECT_TRUE(Gives(MeansOfVisibleValues({{"left_window_size", 0}, {"right_window_size", 1}}, {}),
                    Means(3, 8)));
  EXPECT_TRUE(Gives(MeansOfVisibleValues({}, Floats({2}, {0, std::log(3.0F)})), Means(3.5, 3.5)));
  EXPECT_TRUE(Gives(MeansOfVisibleValues({}, {}, Tensor::Vector<int64_t>({2})), Means(3, 3)));
  EXPECT_TRUE(Gives(MeansOfVisibleValues({{"is_causal", 1}}, {}, Tensor::Vector<int64_t>({3})),
                    Means(3, 6)));
}

TEST(Attention, AQueryThatSeesNoKeyGivesZeros) {
  const uint8_t mask[] = {1, 0, 1, 0, 0, 0};
  EXPECT_TRUE(Gives(MeansOfVisibleValues({}, Tensor::Copy(kBool, {2, 3}, mask)), Means(7, 0)));
}

TEST(Attention, PackedHeadsShareKeysAndExtendThePast) {
  const float third = std::log(3.0F);
  const Attributes attributes = {
      {"q_num_heads", 4}, {"kv_num_heads", 2}, {"scale", third}, {"is_causal", 1}};
  const std::vector<std::optional<Tensor>> inputs = {
      Floats({1, 1, 4}, {0, 1, 1, -1}), Floats({1, 1, 2}, {1, -1}),
      Floats({1, 1, 2}, {4, 40}),       {},
      Floats({1, 2, 1, 1}, {0, 0}),     Floats({1, 2, 1, 1}, {8, 80})};
  const Tensor result = Floats({1, 1, 4}, {6, 5, 70, 50});
  EXPECT_TRUE(
      Gives(RunNode({"Attention", attributes}, inputs, 4),
            {result, Floats({1, 2, 2, 1}, {0, 1, 0, -1}), Floats({1, 2, 2, 1}, {8, 4, 80, 40}),
             Floats({1, 4, 1, 2}, {0, 0, 0, third, 0, -third, 0, third})}));
  std::vector<StepReport> profile;
  EXPECT_TRUE(
      Gives(RunNode({"Attention", attributes}, inputs, 1, {}, {.profile = &profile}), {result}));
  EXPECT_EQ(std::ranges::count(profile, "nnmux::Attention", &StepReport::op), 1);
}

TEST(Attention, RefusesShapesThatDoNotFit) {
  const Tensor packed = Floats({1, 1, 3}, {0, 0, 0});
  EXPECT_TRUE(IsRefused(RunNode({"Attention"}, {packed, packed, packed}), "'q_num_heads' is 0"));
  EXPECT_TRUE(IsRefused(
      RunNode({"Attention", {{"q_num_heads", 3}, {"kv_num_heads", 1}}}, {packed, packed, packed}),
      "input 1 has shape [1,1,3], expected [1,1,1]"));
  EXPECT_TRUE(
      IsRefused(MeansOfVisibleValues({}, Floats({4}, {0, 0, 0, 0})), "broadcasts to [1,1,2,3]"));
}

// The angles at position 1 are a quarter turn and a half turn.
TEST(RotaryEmbedding, TurnsHalvesOrNeighbours) {
  const auto run = [](Attributes attributes, const Shape& shape) {
    attributes.Set("rotary_embedding_dim", 4);
    return RunNode({"RotaryEmbedding", attributes},
                   {Floats(shape, {1, 2, 3, 4, 5}), Floats({2, 2}, {1, 1, 0, -1}),
                    Floats({2, 2}, {0, 0, 1, 0}), Tensor::Of<int64_t>({1, 1}, {1})});
  };
  EXPECT_TRUE(Gives(run({}, {1, 1, 1, 5}), {Floats({1, 1, 1, 5}, {-3, -2, 1, -4, 5})}));
  EXPECT_TRUE(Gives(run({{"interleaved", 1}, {"num_heads", 1}}, {1, 1, 5}),
                    {Floats({1, 1, 5}, {-2, 1, -3, -4, 5})}));
  EXPECT_TRUE(IsRefused(run({}, {1, 1, 5, 1}), "it rotates 4 elements"));
}

}  // namespace
}  // namespace nnmux::testing
