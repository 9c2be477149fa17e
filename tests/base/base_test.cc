#include <gtest/gtest.h>

#include <cmath>
#include <limits>

#include "base/aligned_bytes.h"
#include "base/checked.h"
#include "base/shape.h"

namespace nnmux {
namespace {

constexpr int64_t kMost = std::numeric_limits<int64_t>::max();

TEST(Printable, KeepsTextAndEscapesTheRest) {
  EXPECT_EQ(Printable("caméra 猫"), "caméra 猫");
  EXPECT_EQ(Printable("a\n\x1b[2J"), "a\\x0a\\x1b[2J");
  EXPECT_EQ(Printable(std::string_view("a\0b", 3)), "a\\x00b");
  EXPECT_EQ(Printable("\xff\xc3"), "\\xff\\xc3");
  EXPECT_EQ(Printable("\xc2\x9b"), "\\xc2\\x9b");  // The one-character form of ESC [.
}

TEST(Quoted, CutsLongText) {
  EXPECT_EQ(Quoted("x"), "'x'");
  EXPECT_LT(Quoted(std::string(100'000, 'x')).size(), 400);
}

TEST(Checked, SaturatesTowardsTheTrueResult) {
  EXPECT_EQ(SaturatingAdd(kMost, 1), kMost);
  EXPECT_EQ(SaturatingAdd(-kMost, -5), -kMost - 1);
  EXPECT_EQ(SaturatingMultiply(-kMost, -2), kMost);
  EXPECT_EQ(SaturatingMultiply(kMost, -2), -kMost - 1);
  EXPECT_EQ(DivideRoundingUp(kMost, 2), kMost / 2 + 1);
}

TEST(CheckShape, HoldsTheLimitsToTheByte) {
  EXPECT_TRUE(CheckShape(ElementType::kFloat32, Shape{kMaxTensorBytes / 4}).ok());
  EXPECT_TRUE(
      absl::IsResourceExhausted(CheckShape(ElementType::kFloat32, Shape{kMaxTensorBytes / 4 + 1})));
  EXPECT_TRUE(absl::IsResourceExhausted(CheckShape(ElementType::kUint8, Shape{0, kMost, kMost})));
  EXPECT_TRUE(absl::IsResourceExhausted(CheckShape(ElementType::kUint8, Shape(kMaxRank + 1, 1))));
  EXPECT_TRUE(absl::IsInvalidArgument(CheckShape(ElementType::kUint8, Shape{2, -1})));
}

TEST(Broadcast, FollowsNumPy) {
  EXPECT_EQ(*Broadcast({3, 1}, {2, 1, 4}), (Shape{2, 3, 4}));
  EXPECT_EQ(*Broadcast({0}, {2, 1}), (Shape{2, 0}));
  EXPECT_EQ(Broadcast({2}, {0}).status().message(), "shapes [2] and [0] do not broadcast");
}

TEST(HalfFloats, RoundToNearestEven) {
  EXPECT_EQ(FloatToFloat16(1.0f + 0x1p-11f), 0x3c00);
  EXPECT_EQ(FloatToFloat16(1.0f + 0x3p-11f), 0x3c02);
  EXPECT_EQ(FloatToFloat16(1e6f), 0x7c00);
  EXPECT_EQ(Float16ToFloat(1), 0x1p-24f);
  EXPECT_EQ(FloatToBfloat16(1.0f + 0x1p-8f), 0x3f80);
  EXPECT_EQ(FloatToBfloat16(1.0f + 0x3p-8f), 0x3f82);
  EXPECT_TRUE(std::isnan(Bfloat16ToFloat(FloatToBfloat16(NAN))));
}

TEST(AlignedBytes, IsAlignedAndZeroed) {
  for (const size_t size : {size_t{1}, size_t{1000}, size_t{3} << 20}) {
    const AlignedBytes bytes = AlignedBytes::Allocate(size).value();
    EXPECT_EQ(reinterpret_cast<uintptr_t>(bytes.data()) % kAlignment, 0);
    EXPECT_EQ(std::count(bytes.data(), bytes.data() + size, std::byte{0}), size);
  }
  EXPECT_TRUE(absl::IsResourceExhausted(AlignedBytes::Allocate(size_t{1} << 60).status()));
}

}  // namespace
}  // namespace nnmux
