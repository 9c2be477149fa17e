#include "kernels/dense/masked_softmax.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/dense/masked_softmax.cc"
#include <hwy/foreach_target.h>  // Before highway.h.
#include <hwy/highway.h>

#include "kernels/dense/vectors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace nnmux::HWY_NAMESPACE {
namespace {

// Both of these pad a row with -infinity to whole vectors, and return its largest value.
HWY_INLINE Floats ScaleAndMask(float* row, int64_t columns, float scale, const float* mask) {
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

HWY_INLINE Floats Largest(float* row, int64_t columns) {
  const int64_t paired = columns & (-2 * kLanes);
  Floats even = ScaleAndMask(row + paired, columns - paired, 1, nullptr);
  Floats odd = even;
  for (int64_t at = 0; at < paired; at += 2 * kLanes) {
    even = hn::Max(even, hn::Load(kFloats, row + at));
    odd = hn::Max(odd, hn::Load(kFloats, row + at + kLanes));
  }
  return hn::MaxOfLanes(kFloats, hn::Max(even, odd));
}

// 2^(x * factor) for x <= 0, within 2 ulp. As Exp, but in base 2 and with one bound, which takes a
// quarter fewer instructions. `lowest` is -126 / factor, where the result becomes 0.
HWY_INLINE Floats PowerOfTwo(Floats x, Floats factor, Floats lowest) {
  const Floats bias = hn::Set(kFloats, 0x1.8p23f + 126);
  x = AtLeast(x, lowest);
  const Floats biased = hn::MulAdd(x, factor, bias);
  const Floats r = hn::MulAdd(x, factor, bias - biased);
  const auto exponent = hn::ShiftLeft<23>(hn::BitCast(hn::ScalableTag<uint32_t>(), biased));
  return hn::BitCast(kFloats, exponent) * Polynomial(kFloats, r, 2.0f, 1.38629396f, 0.480444842f,
                                                     0.111014675f, 0.0193430259f, 0.00265294547f);
}

void Exponentiate(Rows<float> scores, int64_t rows, int64_t columns, float scale,
                  Rows<const float> mask, float* sums) {
  // Each pass ends in a slow sum across lanes, so it goes over several rows before the next starts:
  // as many as fill a third of a first-level cache.
  constexpr int64_t kMostRows = 8;
  const int64_t group = HWY_MIN(kMostRows, 3072 / (columns + 1) + 1);
  // An ordinary scale keeps the order of the scores, and can wait for the exponent.
  const bool scales_late = mask.data == nullptr && scale > 0x1p-20f && scale <= 1;
  const Floats factor = hn::Set(kFloats, std::numbers::log2e_v<float> * (scales_late ? scale : 1));
  const Floats lowest = hn::Set(kFloats, -126) / factor;
  for (int64_t first = 0; first < rows; first += group) {
    const int64_t count = HWY_MIN(group, rows - first);
    Floats of_row[kMostRows];
    for (int64_t i = 0; i < count; ++i) {
      float* row = scores.data + scores.offset(first + i);
      const float* row_mask = mask.data != nullptr ? mask.data + mask.offset(first + i) : nullptr;
      of_row[i] = scales_late ? Largest(row, columns) : ScaleAndMask(row, columns, scale, row_mask);
    }
    for (int64_t i = 0; i < count; ++i) {
      float* row = scores.data + scores.offset(first + i);
      const Floats largest = of_row[i];
      Floats sum = hn::Zero(kFloats);
      for (int64_t at = 0; at < columns; at += kLanes) {
        const Floats power = PowerOfTwo(hn::Load(kFloats, row + at) - largest, factor, lowest);
        hn::Store(power, kFloats, row + at);
        sum += power;
      }
      sums[first + i] = columns > 0 ? hn::GetLane(hn::SumOfLanes(kFloats, sum)) : 1;
    }
  }
}

void Divide(Rows<const float> from, int64_t rows, int64_t columns, const float* sums,
            Rows<float> to) {
  for (int64_t row = 0; row < rows; ++row) {
    const Floats factor = hn::Set(kFloats, 1 / sums[row]);
    const float* input = from.data + from.offset(row);
    float* output = to.data + to.offset(row);
    ForEachVector(kFloats, columns, [&](size_t at, size_t lanes) NNMUX_SIMD_LAMBDA {
      StoreUpTo(LoadUpTo(kFloats, input + at, lanes) * factor, kFloats, output + at, lanes);
    });
  }
}

SoftmaxFunctions GetSoftmaxFunctions() { return {Exponentiate, Divide}; }

}  // namespace
}  // namespace nnmux::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace nnmux {

HWY_EXPORT(GetSoftmaxFunctions);

SoftmaxFunctions BestSoftmaxFunctions() { return HWY_DYNAMIC_DISPATCH(GetSoftmaxFunctions)(); }

}  // namespace nnmux
#endif
