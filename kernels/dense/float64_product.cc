#include "kernels/dense/float64_product.h"

#include <algorithm>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/dense/float64_product.cc"
#include <hwy/foreach_target.h>  // Must come before the other per-target headers.

#include "kernels/simd/partial-inl.h"

HWY_BEFORE_NAMESPACE();
namespace nnmux::HWY_NAMESPACE {
namespace {

using D = hn::ScalableTag<double>;
constexpr D kD;
constexpr int64_t kLanes = hn::MaxLanes(kD);
constexpr int64_t kRows = kFloat64BlockRows;

// The `kVectors` vectors of columns from `first` on, each of `lanes`. Missing rows repeat the last.
template <int64_t kVectors>
HWY_INLINE void MultiplyColumns(const Float64Block& block, int64_t first, size_t lanes) {
  const double* left[kRows];
  hn::Vec<D> sums[kRows * kVectors];
#pragma GCC unroll 24
  for (int64_t at = 0; at < kRows * kVectors; ++at) {
    left[at / kVectors] = block.left + std::min(at / kVectors, block.rows - 1) * block.depth;
    sums[at] = hn::Zero(kD);
  }
  for (int64_t k = 0; k < block.depth; ++k) {
    const double* right = block.right + k * block.stride + first;
#pragma GCC unroll 24
    for (int64_t at = 0; at < kRows * kVectors; ++at) {
      sums[at] = hn::MulAdd(hn::Set(kD, left[at / kVectors][k]),
                            LoadUpTo(kD, right + at % kVectors * kLanes, lanes), sums[at]);
    }
  }
#pragma GCC unroll 24
  for (int64_t at = 0; at < kRows * kVectors; ++at) {
    if (at / kVectors >= block.rows) continue;
    StoreUpTo(sums[at], kD,
              block.output + at / kVectors * block.stride + first + at % kVectors * kLanes, lanes);
  }
}

void Multiply(const Float64Block& block) {
  constexpr int64_t kVectors = kLanes >= 8 ? 4 : 2;  // AVX2 has half the registers.
  int64_t at = 0;
  for (; at + kVectors * kLanes <= block.columns; at += kVectors * kLanes) {
    MultiplyColumns<kVectors>(block, at, kLanes);
  }
  for (; at < block.columns; at += kLanes) MultiplyColumns<1>(block, at, block.columns - at);
}

}  // namespace

Float64Product Float64ProductForTarget() { return Multiply; }

}  // namespace nnmux::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace nnmux {

HWY_EXPORT(Float64ProductForTarget);

Float64Product FindFloat64Product() { return HWY_DYNAMIC_DISPATCH(Float64ProductForTarget)(); }

}  // namespace nnmux
#endif
