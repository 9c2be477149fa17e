#include "kernels/movement/shifted_rows.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/movement/shifted_rows.cc"
#include <hwy/foreach_target.h>  // Before highway.h.
#include <hwy/highway.h>

#include "kernels/dense/vectors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace nnmux::HWY_NAMESPACE {
namespace {

// Several vectors at once, so that their sums do not wait on each other.
constexpr int kVectors = 4;
static_assert(kVectors * kLanes <= ShiftedRows::kOverreach);

void SumShiftedRows(const ShiftedRows& rows, int64_t begin, int64_t end, float* sums) {
  const hn::ScalableTag<int32_t> ints;
  const WindowAxis axis = rows.axis;
  const auto patches = hn::Set(ints, static_cast<int32_t>(axis.output));
  for (int64_t place = begin; place < end; place += kVectors * kLanes) {
    Floats total[kVectors];
    NNMUX_UNROLL for (int v = 0; v < kVectors; ++v) total[v] = hn::Zero(kFloats);
    for (int64_t k = 0; k < axis.kernel; ++k) {
      const int64_t first = place + axis.pad_begin - k * axis.dilation;
      Floats sum[kVectors];
      NNMUX_UNROLL for (int v = 0; v < kVectors; ++v) sum[v] = hn::Zero(kFloats);
      for (const float* row : rows.first_rows) {
        const float* terms = row + (k * rows.tap_step + first);
        NNMUX_UNROLL for (int v = 0; v < kVectors; ++v) {
          sum[v] += hn::LoadU(kFloats, terms + v * kLanes);
        }
      }
      NNMUX_UNROLL for (int v = 0; v < kVectors; ++v) {
        const auto patch = hn::Iota(ints, v * kLanes) + hn::Set(ints, static_cast<int32_t>(first));
        const auto exists = hn::AndNot(patch < hn::Zero(ints), patch < patches);
        total[v] += hn::IfThenElseZero(hn::RebindMask(kFloats, exists), sum[v]);
      }
    }
    NNMUX_UNROLL for (int v = 0; v < kVectors; ++v) {
      const int64_t at = place + v * kLanes;
      if (at < end) StoreUpTo(total[v], kFloats, sums + at, end - at);
    }
  }
}

ShiftedRowSum ShiftedRowSumOfTarget() { return SumShiftedRows; }

}  // namespace
}  // namespace nnmux::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace nnmux {

HWY_EXPORT(ShiftedRowSumOfTarget);

ShiftedRowSum ChooseShiftedRowSum() { return HWY_DYNAMIC_DISPATCH(ShiftedRowSumOfTarget)(); }

}  // namespace nnmux
#endif
