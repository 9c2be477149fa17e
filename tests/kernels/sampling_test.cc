#include <gtest/gtest.h>

#include <cmath>

#include "tests/reference/spatial.h"
#include "tests/support/dice.h"
#include "tests/support/run_node.h"

namespace nnmux::testing {
namespace {

using Floats = std::vector<float>;

absl::StatusOr<Tensors> SampleRow(const Floats& row, const Floats& at, Attributes attributes) {
  return RunNode({"GridSample", std::move(attributes)}, {Tensor::Of({1, 1, std::ssize(row)}, row),
                                                         Tensor::Of({1, std::ssize(at), 1}, at)});
}

Tensors Row(const Floats& values) { return {Tensor::Of({1, 1, std::ssize(values)}, values)}; }

TEST(GridSampleTest, AnEvenGridResizes) {
  Dice dice(1);
  const Tensor image = RandomTensor(dice.engine, ElementType::kFloat32, {2, 5, 4, 6});
  const Ints sizes = {2, 5, 11, 13};
  Floats grid;
  for (int64_t point = 0; point < 2 * 11 * 13; ++point) {
    grid.push_back(static_cast<float>(2 * (point % 13) + 1) / 13 - 1);
    grid.push_back(static_cast<float>(2 * (point / 13 % 11) + 1) / 11 - 1);
  }
  for (const char* mode : {"linear", "cubic"}) {
    EXPECT_TRUE(Gives(RunNode({"GridSample", {{"mode", mode}, {"padding_mode", "border"}}},
                              {image, Tensor::Of({2, 11, 13, 2}, grid)}),
                      {reference::Resize(image, {}, {}, sizes, {{"mode", mode}})}));
  }
}

TEST(GridSampleTest, PadsEachWay) {
  const Floats at = {-3.5, -1.5, 0.5, 2};  // Pixels -2.5, -0.5, 1.5 and 3.
  const auto sample = [&](const char* padding) {
    return SampleRow({2, 4, 8}, at, {{"align_corners", 1}, {"padding_mode", padding}});
  };
  EXPECT_TRUE(Gives(sample("zeros"), Row({0, 1, 6, 0})));
  EXPECT_TRUE(Gives(sample("border"), Row({2, 2, 6, 8})));
  EXPECT_TRUE(Gives(sample("reflection"), Row({6, 3, 6, 4})));
  EXPECT_TRUE(Gives(SampleRow({2, 4, 8}, at, {{"align_corners", 1}, {"mode", "nearest"}}),
                    Row({0, 2, 8, 0})));
}

TEST(GridSampleTest, WildCoordinatesStayInBounds) {
  const Floats wild = {NAN, INFINITY, -INFINITY, 1e30F, -3e38F};
  for (const char* mode : {"nearest", "linear", "cubic"}) {
    EXPECT_TRUE(Gives(SampleRow({2, 4}, wild, {{"mode", mode}}), Row({0, 0, 0, 0, 0})));
    EXPECT_TRUE(Gives(SampleRow({2, 4}, wild, {{"mode", mode}, {"padding_mode", "border"}}),
                      Row({0, 4, 2, 4, 2})));
    EXPECT_TRUE(
        SampleRow({2}, wild, {{"mode", mode}, {"padding_mode", "reflection"}, {"align_corners", 1}})
            .ok());
  }
}

TEST(GridSampleTest, RefusesBadShapes) {
  EXPECT_TRUE(IsRefused(SampleRow({}, {0}, {}), "expected some pixels"));
  EXPECT_TRUE(IsRefused(RunNode({"GridSample"}, {Row({1})[0], Row({0, 0})[0]}), "'grid'"));
}

// Pixel (y, x) of image n is 100 n + 10 y + x, so a bin averages to the value at its centre.
absl::StatusOr<Tensors> AlignOnRamp(const Floats& box, int64_t image, Attributes attributes,
                                    int version = 16) {
  Floats ramp;
  for (int at = 0; at < 200; ++at) ramp.push_back(static_cast<float>(at));
  attributes.Set("output_width", 2);
  return RunNode(
      {"RoiAlign", attributes, "", version},
      {Tensor::Of({2, 1, 10, 10}, ramp), Tensor::Of({1, 4}, box), Tensor::Vector(Ints{image})});
}

TEST(RoiAlignTest, AveragesEachBin) {
  const auto bins = [](float left, float right) {
    return Tensors{Tensor::Of<float>({1, 1, 1, 2}, {left, right})};
  };
  EXPECT_TRUE(Gives(AlignOnRamp({1, 2, 9, 6}, 1, {}), bins(137.5, 141.5)));
  EXPECT_TRUE(Gives(AlignOnRamp({1, 2, 9, 6}, 0, {{"sampling_ratio", 3}}, 10), bins(43, 47)));
  EXPECT_TRUE(Gives(AlignOnRamp({2, 4, 18, 12}, 0, {{"spatial_scale", 0.5F}, {"mode", "max"}}),
                    bins(54, 58)));
  EXPECT_TRUE(Gives(AlignOnRamp({NAN, 0, 1e30F, 1}, 0, {{"sampling_ratio", 1}}), bins(0, 0)));
}

TEST(RoiAlignTest, RefusesBadBoxes) {
  EXPECT_TRUE(IsRefused(AlignOnRamp({0, 0, 1, 1}, 2, {}), "'batch_indices' holds 2"));
  EXPECT_TRUE(IsRefused(AlignOnRamp({0, 0, 1e30F, 1}, 0, {}), "samples in a bin"));
  EXPECT_TRUE(IsRefused(AlignOnRamp({0, 0, NAN, 1}, 0, {}), "samples in a bin"));
  EXPECT_TRUE(
      IsRefused(AlignOnRamp({0, 0, 1, 1}, 0, {{"sampling_ratio", -1}}), "'sampling_ratio'"));
}

}  // namespace
}  // namespace nnmux::testing
