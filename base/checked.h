// Integer arithmetic for sizes that come from clients and models.
#pragma once

#include <cstdint>
#include <limits>
#include <optional>

namespace nnmux {

template <typename T>
constexpr std::optional<T> CheckedAdd(T a, T b) {
  T sum;
  if (__builtin_add_overflow(a, b, &sum)) return std::nullopt;
  return sum;
}

template <typename T>
constexpr std::optional<T> CheckedMultiply(T a, T b) {
  T product;
  if (__builtin_mul_overflow(a, b, &product)) return std::nullopt;
  return product;
}

// For shape rules: a result that saturates is then refused by CheckShape().
constexpr int64_t SaturatingAdd(int64_t a, int64_t b) {
  using Limits = std::numeric_limits<int64_t>;
  return CheckedAdd(a, b).value_or(a < 0 ? Limits::min() : Limits::max());
}

constexpr int64_t SaturatingMultiply(int64_t a, int64_t b) {
  using Limits = std::numeric_limits<int64_t>;
  return CheckedMultiply(a, b).value_or((a < 0) != (b < 0) ? Limits::min() : Limits::max());
}

// Both need value >= 0 and divisor > 0.
constexpr int64_t DivideRoundingUp(int64_t value, int64_t divisor) {
  return value / divisor + (value % divisor != 0 ? 1 : 0);
}
constexpr int64_t RoundUp(int64_t value, int64_t divisor) {
  return DivideRoundingUp(value, divisor) * divisor;
}

}  // namespace nnmux
