#include "tests/fuzz/models/made_up.h"

#include <algorithm>
#include <cstring>
#include <limits>

namespace nnmux::fuzz {

std::span<const double> TameNumbers(ElementType type) {
  static constexpr double kReals[] = {0.5, -1, 2, 0.25, 0, -0.75, 3};
  static constexpr double kLevels[] = {3, 100, -7, 0, 127, -128, 31};
  static constexpr double kIndices[] = {1, 1, 0};
  if (IsFloat(type)) return kReals;
  if (IsInteger(type) && SizeOf(type) <= 2) return kLevels;
  return kIndices;
}

std::span<const double> EdgeNumbers() {
  constexpr double kInfinity = std::numeric_limits<double>::infinity();
  constexpr double kNan = std::numeric_limits<double>::quiet_NaN();
  static constexpr double kEdges[] = {
      0,      kInfinity,  -1,      kNan,   1,      -kInfinity, 0x1p31, -0x1p31, 0x1p31 - 1,
      0x1p30, 0x1p32,     -0x1p32, 0x1p40, 0x1p62, -0x1p62,    3e38,   -3e38,   1e-45,
      1e-30,  0.5,        -2,      -128,   255,    256,        1025,   0x1p14,  0x1p16,
      0x1p20, 0x1p24 + 1, 0x1p28,  15,     16,     17,         32,     33,      64};
  return kEdges;
}

Tensor Filled(ElementType type, const Shape& shape, std::span<const double> numbers) {
  Tensor tensor = Tensor::Allocate(type, shape).value();
  std::byte* const bytes = tensor.mutable_data();
  const size_t size = tensor.byte_size();
  size_t done = 0;
  for (; done < size && !numbers.empty(); done += SizeOf(type), numbers = numbers.subspan(1)) {
    std::memcpy(bytes + done, Tensor::Scalar(type, numbers.front()).data(), SizeOf(type));
  }
  for (; done > 0 && done < size; done *= 2) {
    std::memcpy(bytes + done, bytes, std::min(done, size - done));
  }
  return tensor;
}

double OtherNumber(double old, testing::Dice& dice) {
  const std::span<const double> edges = EdgeNumbers();
  if (dice.OneIn(2)) return OneOf(edges, dice);
  if (dice.OneIn(2)) return static_cast<double>(dice.Between(0, 9));
  return dice.Pick({old + 1, old - 1, old * 2, -old, 0.0});
}

int64_t OtherInteger(int64_t old, testing::Dice& dice) {
  const double number = OtherNumber(static_cast<double>(old), dice);
  return *Tensor::Scalar(ElementType::kInt64, number).data<int64_t>();
}

}  // namespace nnmux::fuzz
