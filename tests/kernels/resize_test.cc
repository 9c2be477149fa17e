#include <gtest/gtest.h>

#include <array>
#include <cmath>

#include "tests/reference/spatial.h"
#include "tests/support/dice.h"
#include "tests/support/run_node.h"

namespace nnmux::testing {
namespace {

using enum ElementType;
using Floats = std::vector<float>;
using std::nullopt;

Tensor Row(const Floats& values) { return Tensor::Vector(values); }

template <typename T>
std::optional<Tensor> UnlessEmpty(const std::vector<T>& values) {
  return values.empty() ? nullopt : std::optional(Tensor::Vector(values));
}

void CheckRandomResize(uint32_t seed, const char* mode, ElementType type) {
  SCOPED_TRACE(Cat(mode, " of ", Name(type), ", seed ", seed));
  Dice dice(seed);
  const bool nearest = mode == std::string_view("nearest");
  const std::string coordinates = dice.Pick<const char*>(
      {"half_pixel", "half_pixel_symmetric", "pytorch_half_pixel", "align_corners", "asymmetric",
       "tf_crop_and_resize", nearest ? "tf_half_pixel_for_nn" : "half_pixel"});
  const Attributes attributes = {
      {"mode", mode},
      {"coordinate_transformation_mode", coordinates},
      {"nearest_mode",
       dice.Pick<const char*>({"round_prefer_floor", "round_prefer_ceil", "floor", "ceil"})},
      {"antialias", nearest ? 0 : dice.Between(0, 1)},
      {"exclude_outside", dice.Between(0, 1)},
      {"cubic_coeff_a", dice.Pick({-0.5F, -0.75F})},
      {"extrapolation_value", 9.0F}};

  const int64_t rank = dice.Between(1, 4);
  const bool by_sizes = dice.OneIn(2);
  Shape shape;
  Floats roi(coordinates == "tf_crop_and_resize" ? 2 * rank : 0);
  Floats scales;
  Ints sizes;
  for (int64_t axis = 0; axis < rank; ++axis) {
    shape.push_back(axis == rank - 1 ? dice.Pick({1, 3, 5, 16, 21, 37}) : dice.Between(1, 7));
    const bool kept = dice.OneIn(3);
    if (by_sizes) {
      sizes.push_back(kept ? shape[axis] : dice.Between(1, 2 * shape[axis] + 1));
    } else {
      scales.push_back(kept ? 1 : dice.Pick({0.375F, 0.5F, 0.75F, 1.25F, 2.0F, 3.0F}));
    }
    if (roi.empty()) continue;
    roi[axis] = kept ? 0 : dice.Pick({-0.25F, 0.0F, 0.375F});
    roi[rank + axis] = kept ? 1 : dice.Pick({0.125F, 1.0F, 1.25F});
  }
  const Tensor input =
      RandomTensor(dice.engine, type, shape, type == kUint8 ? 0 : -128, type == kUint8 ? 255 : 127);
  const Tensor expected = reference::Resize(input, roi, scales, sizes, attributes);
  // Sums that lie on a half may round either way.
  const double tolerance = nearest ? 0 : IsFloat(type) ? 1e-3 : 1;
  ForEachSimdTarget([&] {
    const auto result = RunNode({"Resize", attributes},
                                {input, UnlessEmpty(roi), UnlessEmpty(scales), UnlessEmpty(sizes)},
                                1, seed % 2 == 0 ? InputSet{1, 2, 3} : InputSet{});
    EXPECT_TRUE(Gives(result, {expected}, 0, tolerance));
  });
}

TEST(ResizeTest, NearestMatchesReference) {
  for (uint32_t seed = 0; seed < 300; ++seed) {
    CheckRandomResize(seed, "nearest",
                      std::array{kFloat32, kInt8, kUint8, kInt16, kInt64}[seed % 5]);
  }
}

TEST(ResizeTest, LinearAndCubicMatchReference) {
  for (uint32_t seed = 0; seed < 240; ++seed) {
    for (const char* mode : {"linear", "cubic"}) {
      CheckRandomResize(seed, mode, std::array{kFloat32, kInt8, kUint8}[seed % 3]);
    }
  }
}

TEST(ResizeTest, IntegersRoundToNearest) {
  const NodeSpec resize = {
      "Resize", {{"mode", "linear"}, {"coordinate_transformation_mode", "align_corners"}}};
  ForEachSimdTarget([&] {
    EXPECT_TRUE(Gives(RunNode(resize, {Tensor::Vector<int8_t>({-2, 0, 127}), nullopt, nullopt,
                                       Tensor::Vector(Ints{7})}),
                      {Tensor::Vector<int8_t>({-2, -1, -1, 0, 42, 85, 127})}, 0));
  });
}

TEST(ResizeTest, TasksMayStartAnywhereInARow) {
  Dice dice(1);
  const Tensor input = RandomTensor(dice.engine, kFloat32, {3, 41, 53, 7});
  for (const Ints& sizes : {Ints{3, 77, 101, 7}, Ints{3, 41, 90, 13}}) {
    for (const char* mode : {"nearest", "linear"}) {
      EXPECT_TRUE(
          Gives(RunNode({"Resize", {{"mode", mode}}},
                        {input, nullopt, nullopt, Tensor::Vector(sizes)}, 1, {}, {.threads = 3}),
                {reference::Resize(input, {}, {}, sizes, {{"mode", mode}})}));
    }
  }
}

TEST(ResizeTest, KeepsTheAspectRatioOfListedAxes) {
  Dice dice(1);
  const Tensor input = RandomTensor(dice.engine, kFloat32, {3, 4, 8});
  for (const auto& [policy, scale] : {std::pair{"not_larger", 0.5F}, {"not_smaller", 1.5F}}) {
    const NodeSpec resize = {"Resize",
                             {{"axes", Ints{-1, 1}}, {"keep_aspect_ratio_policy", policy}}};
    EXPECT_TRUE(Gives(RunNode(resize, {input, nullopt, nullopt, Tensor::Vector(Ints{4, 6})}),
                      {reference::Resize(input, {}, {1, scale, scale}, {}, {})}));
  }
}

TEST(ResizeTest, RunsOlderForms) {
  const Tensor input = Row({1, 2, 3, 4});
  const Tensor grown = Row({1, 1, 2, 3, 3, 4});
  EXPECT_TRUE(Gives(RunNode({"Upsample", {{"scales", Floats{1.5}}}, "", 7}, {input}), {grown}));
  EXPECT_TRUE(Gives(RunNode({"Upsample", {}, "", 9}, {input, Row({1.5})}), {grown}));
  EXPECT_TRUE(Gives(RunNode({"Resize", {}, "", 10}, {input, Row({1.5})}), {grown}));
  EXPECT_TRUE(Gives(RunNode({"Resize", {}, "", 10}, {input, Row({0.6F})}), {Row({1, 3})}));
  EXPECT_TRUE(Gives(RunNode({"Resize", {{"mode", "linear"}}, "", 10}, {Row({1, 2}), Row({2})}),
                    {Row({1, 1.5, 2, 2})}));
  EXPECT_TRUE(
      Gives(RunNode({"Resize", {}, "", 11}, {input, Row({}), Row({}), Tensor::Vector(Ints{2})}),
            {Row({1, 3})}));
}

TEST(ResizeTest, FollowsTheLayoutOfItsInput) {
  Dice dice(1);
  const Tensor input = RandomTensor(dice.engine, kFloat32, {1, 4, 5, 8});
  const auto build = [](Builder& builder, const Values& inputs) {
    Value* image = builder.Transpose(inputs[0], {0, 3, 1, 2});
    Value* resized = builder.Op("Resize", {image, nullptr, builder.Constant(Row({1, 1, 2, 3}))});
    return Values{builder.Transpose(resized, {0, 2, 3, 1})};
  };
  std::vector<StepReport> profile;
  EXPECT_TRUE(Gives(RunBuilt(build, {input}, {.profile = &profile}),
                    {reference::Resize(input, {}, {1, 2, 3, 1}, {}, {})}));
  EXPECT_EQ(profile.size(), 1);
}

TEST(ResizeTest, RefusesBadInput) {
  const Tensor input = Row({1, 2, 3, 4});
  const auto scale = [&](const Floats& scales, Attributes attributes = {}) {
    return RunNode({"Resize", std::move(attributes)}, {input, nullopt, Row(scales)});
  };
  const auto size = [](const Tensor& from, int64_t to) {
    return RunNode({"Resize"}, {from, nullopt, nullopt, Tensor::Vector(Ints{to})});
  };
  for (const float bad : {0.0F, -1.0F, NAN, INFINITY}) {
    EXPECT_TRUE(IsRefused(scale({bad}), "expected a positive number"));
  }
  EXPECT_TRUE(IsRefused(scale({1e30F}), "over the limit"));
  EXPECT_TRUE(IsRefused(scale({1, 1}), "'scales' has 2 values, expected 1"));
  EXPECT_TRUE(IsRefused(scale({}), "neither"));
  EXPECT_TRUE(IsRefused(scale({2}, {{"mode", "area"}}), "'mode' is 'area'"));
  EXPECT_TRUE(IsRefused(scale({2}, {{"axes", Ints{1}}}), "axis 1"));
  EXPECT_TRUE(IsRefused(scale({2, 2}, {{"axes", Ints{0, -1}}}), "twice"));
  EXPECT_TRUE(IsRefused(scale({2}, {{"coordinate_transformation_mode", "tf_crop_and_resize"}}),
                        "'roi' has 0"));
  EXPECT_TRUE(IsRefused(size(input, -1), "'sizes' holds -1"));
  EXPECT_TRUE(IsRefused(size(Row({}), 2), "'sizes' holds 2 for an extent of 0"));
  EXPECT_TRUE(IsRefused(size(input, 1 << 28), "taps"));
}

TEST(ResizeTest, ACropThatIsNotANumberLiesOutside) {
  const NodeSpec crop = {"Resize",
                         {{"mode", "cubic"},
                          {"coordinate_transformation_mode", "tf_crop_and_resize"},
                          {"extrapolation_value", 7.0F}}};
  EXPECT_TRUE(
      Gives(RunNode(crop, {Row({1, 2, 3}), Row({NAN, INFINITY}), Row({1})}), {Row({7, 7, 7})}));
}

}  // namespace
}  // namespace nnmux::testing
