#include "kernels/dense/masked_softmax.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/dense/masked_softmax.cc"
#include <hwy/foreach_target.h>  // Before highway.h.
#include <hwy/highway.h>

#include "kernels/dense/vectors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace nnmux::HWY_NAMESPACE {
namespace {

// Scales and masks a row, pads it with -infinity to whole vectors, and returns its largest value.
HWY_INLINE Floats PrepareRow(float* row, int64_t columns, float scale, const float* mask) {
  const Floats nothing = hn::Set(kFloats, -std::numeric_limits<float>::infinity());
  Floats largest = nothing;
  ForEachVector(kFloats, columns, [&](size_t at, size_t lanes) NNMUX_SIMD_LAMBDA {
    Floats x = LoadUpTo(kFloats, row + at, lanes) * hn::Set(kFloats, scale);
    if (mask != nullptr) x += LoadUpTo(kFloats, mask + at, lanes);
    if (lanes < kLanes) x = hn::IfThenElse(hn::FirstN(kFloats, lanes), x, nothing);
    hn::Store(x, kFloats, row + at);
    largest = hn::Max(largest, x);
  });
  return hn::MaxOfLanes(kFloats, largest);
}

// Each pass ends in a slow sum across lanes, so it goes over several rows before the next starts.
void MaskedSoftmax(Rows<float> scores, int64_t rows, int64_t columns, float scale,
                   Rows<const float> mask) {
  constexpr int64_t kGroup = 8;
  for (int64_t first = 0; first < rows; first += kGroup) {
    const int64_t count = HWY_MIN(kGroup, rows - first);
    Floats of_row[kGroup];
    for (int64_t i = 0; i < count; ++i) {
      of_row[i] = PrepareRow(scores.data + scores.offset(first + i), columns, scale,
                             mask.data != nullptr ? mask.data + mask.offset(first + i) : nullptr);
    }
    for (int64_t i = 0; i < count; ++i) {
      float* row = scores.data + scores.offset(first + i);
      const Floats largest = of_row[i];
      Floats sum = hn::Zero(kFloats);
      for (int64_t at = 0; at < columns; at += kLanes) {
        const Floats power = Exp(kFloats, hn::Load(kFloats, row + at) - largest);
        hn::Store(power, kFloats, row + at);
        sum += power;
      }
      of_row[i] = hn::Set(kFloats, 1) / hn::SumOfLanes(kFloats, sum);
    }
    for (int64_t i = 0; i < count; ++i) {
      float* row = scores.data + scores.offset(first + i);
      const Floats factor = of_row[i];
      for (int64_t at = 0; at < columns; at += kLanes) {
        hn::Store(hn::Load(kFloats, row + at) * factor, kFloats, row + at);
      }
    }
  }
}

MaskedSoftmaxFunction GetMaskedSoftmax() { return MaskedSoftmax; }

}  // namespace
}  // namespace nnmux::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace nnmux {

HWY_EXPORT(GetMaskedSoftmax);

MaskedSoftmaxFunction BestMaskedSoftmaxFunction() {
  return HWY_DYNAMIC_DISPATCH(GetMaskedSoftmax)();
}

}  // namespace nnmux
#endif
