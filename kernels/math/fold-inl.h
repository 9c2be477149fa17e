// Folds rows of floats into one value.
// Compiled once for each target: include it after hwy/foreach_target.h.
#if defined(NNMUX_MATH_FOLD_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef NNMUX_MATH_FOLD_INL_H
#undef NNMUX_MATH_FOLD_INL_H
#else
#define NNMUX_MATH_FOLD_INL_H
#endif

#include <limits>

#include "kernels/simd/math-inl.h"
#include "kernels/simd/partial-inl.h"

HWY_BEFORE_NAMESPACE();
namespace nnmux::HWY_NAMESPACE {

// Both are NaN where either operand is.
template <class V>
HWY_INLINE V Larger(V a, V b) {
  return hn::IfThenElse(hn::IsNaN(b), b, AtLeast(a, b));
}
template <class V>
HWY_INLINE V Smaller(V a, V b) {
  return hn::IfThenElse(hn::IsNaN(b), b, AtMost(a, b));
}

// A fold starts from kIdentity, takes in vectors with Take, joins two results with Join, and gives
// every lane the result of all lanes with Across.
struct SumFold {
  static constexpr float kIdentity = 0;
  template <class V>
  HWY_INLINE V Take(V total, V x) const {
    return total + x;
  }
  template <class V>
  HWY_INLINE V Join(V a, V b) const {
    return a + b;
  }
  template <class D, class V>
  HWY_INLINE V Across(D d, V total) const {
    return hn::SumOfLanes(d, total);
  }
};

// `fold` over `count` adjacent floats, in every lane.
template <class D, class Fold>
HWY_INLINE hn::Vec<D> FoldRow(D d, const float* row, size_t count, const Fold& fold) {
  using V = hn::Vec<D>;
  const size_t lanes = hn::Lanes(d);
  V total = hn::Set(d, Fold::kIdentity);
  size_t at = 0;
  if (count >= 4 * lanes) {
    // Four chains hide the latency of an addition.
    V second = total;
    V third = total;
    V fourth = total;
    for (; at + 4 * lanes <= count; at += 4 * lanes) {
      total = fold.Take(total, hn::LoadU(d, row + at));
      second = fold.Take(second, hn::LoadU(d, row + at + lanes));
      third = fold.Take(third, hn::LoadU(d, row + at + 2 * lanes));
      fourth = fold.Take(fourth, hn::LoadU(d, row + at + 3 * lanes));
    }
    total = fold.Join(fold.Join(total, second), fold.Join(third, fourth));
  }
  for (; at + lanes <= count; at += lanes) total = fold.Take(total, hn::LoadU(d, row + at));
  if (const size_t rest = count - at; rest > 0) {
    total =
        hn::IfThenElse(hn::FirstN(d, rest), fold.Take(total, LoadFirst(d, row + at, rest)), total);
  }
  return fold.Across(d, total);
}

}  // namespace nnmux::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
