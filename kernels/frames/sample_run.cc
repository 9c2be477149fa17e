// Resizes a run of one plane.
#include "kernels/frames/runs.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/frames/sample_run.cc"
#include <hwy/foreach_target.h>
// This comes after foreach_target.h.
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace nnmux::frames::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;

using Floats = hn::ScalableTag<float>;
using Words = hn::ScalableTag<uint32_t>;
using Bytes = hn::ScalableTag<uint8_t>;

// One window for each block of the vector, whose starts are kStep entries apart.
template <int kStep, class D>
HWY_INLINE hn::Vec<D> LoadWindows(D d, const uint8_t* row, const int32_t* starts) {
  constexpr size_t kBlocks = hn::MaxLanes(D()) / kWindowBytes;
  if constexpr (kBlocks == 1) {
    return hn::LoadU(d, row + starts[0]);
  } else {
    const hn::Half<D> half;
    return hn::Combine(d, LoadWindows<kStep>(half, row, starts + kBlocks / 2 * kStep),
                       LoadWindows<kStep>(half, row, starts));
  }
}

// Each pixel's two taps, from the window that is its own.
template <int kWindows>
HWY_INLINE hn::Vec<Words> PickTaps(const hn::Vec<Bytes>* windows, hn::Vec<Words> shuffle) {
  if constexpr (kWindows == 1) {
    return hn::BitCast(Words(), hn::TableLookupBytesOr0(windows[0], hn::BitCast(Bytes(), shuffle)));
  } else if constexpr (kWindows == 2) {
    const hn::ScalableTag<uint64_t> pairs;
    return hn::BitCast(Words(), hn::OddEven(hn::BitCast(pairs, PickTaps<1>(windows + 1, shuffle)),
                                            hn::BitCast(pairs, PickTaps<1>(windows, shuffle))));
  } else {
    const hn::Vec<Bytes> even[] = {windows[0], windows[2]};
    const hn::Vec<Bytes> odd[] = {windows[1], windows[3]};
    return hn::OddEven(PickTaps<2>(odd, shuffle), PickTaps<2>(even, shuffle));
  }
}

HWY_INLINE hn::Vec<Floats> Between(hn::Vec<Floats> low, hn::Vec<Floats> high,
                                   hn::Vec<Floats> high_weight) {
  return hn::MulAdd(hn::Sub(high, low), high_weight, low);
}

HWY_INLINE hn::Vec<Floats> ToFloats(hn::Vec<Words> words) {
  return hn::ConvertTo(Floats(), hn::BitCast(hn::RebindToSigned<Words>(), words));
}

// The second row is blended into what the first has left in the run.
template <int kWindows, int kComponents, bool kIsSecond>
HWY_INLINE void SampleRow(const PlaneTaps& taps, const float* weights, const uint8_t* row,
                          float row_weight, int64_t first, int64_t count, RunComponents& run) {
  const Floats d;
  constexpr int64_t kLanes = hn::MaxLanes(Floats());
  const int64_t pixels = taps.pixels;
  const int32_t* starts = taps.starts.data() + first / kGroupPixels * kWindows;
  const uint32_t* shuffles = taps.shuffles.data() + first;
  auto* const values = run.values + taps.first_component;
  for (int64_t at = 0; at < count; at += kLanes, starts += kLanes / kGroupPixels * kWindows) {
    hn::Vec<Bytes> windows[kWindows];
#pragma GCC unroll 4
    for (int window = 0; window < kWindows; ++window) {
      windows[window] = LoadWindows<kWindows>(Bytes(), row, starts + window);
    }
    const auto weight = hn::LoadU(d, weights + first + at);
#pragma GCC unroll 4
    for (int component = 0; component < kComponents; ++component) {
      const auto both =
          PickTaps<kWindows>(windows, hn::LoadU(Words(), shuffles + component * pixels + at));
      auto value = Between(ToFloats(hn::And(both, hn::Set(Words(), 0xff))),
                           ToFloats(hn::ShiftRight<16>(both)), weight);
      float* const to = values[component] + at;
      if constexpr (kIsSecond) value = Between(hn::Load(d, to), value, hn::Set(d, row_weight));
      hn::Store(value, d, to);
    }
  }
}

template <int kWindows, int kComponents>
void Sample(const PlaneTaps& taps, const float* weights, const RowPair& rows, int64_t first,
            int64_t count, RunComponents& run) {
  SampleRow<kWindows, kComponents, false>(taps, weights, rows.low, 0, first, count, run);
  if (rows.high == rows.low) return;
  SampleRow<kWindows, kComponents, true>(taps, weights, rows.high, rows.high_weight, first, count,
                                         run);
}

template <int kWindows>
SampleRun SampleFor(int components) {
  constexpr SampleRun kByComponents[] = {Sample<kWindows, 1>, Sample<kWindows, 2>,
                                         Sample<kWindows, 3>, Sample<kWindows, 4>};
  return kByComponents[components - 1];
}

}  // namespace

SampleRun FindSample(int windows, int components) {
  if (windows == 1) return SampleFor<1>(components);
  return windows == 2 ? SampleFor<2>(components) : SampleFor<4>(components);
}

}  // namespace nnmux::frames::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace nnmux::frames {

HWY_EXPORT(FindSample);

SampleRun FindSampleRun(const PlaneTaps& taps) {
  return HWY_DYNAMIC_DISPATCH(FindSample)(taps.windows, taps.components);
}

}  // namespace nnmux::frames
#endif
