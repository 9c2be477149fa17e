// The TapFunctions of kernels/dense/taps.h.
#include "kernels/dense/taps.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/dense/tap_loops.cc"
#include <hwy/foreach_target.h>  // Before highway.h.
#include <hwy/highway.h>

#include "kernels/dense/vectors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace nnmux::HWY_NAMESPACE {
namespace {

void GatherTaps(const float* input, const int32_t* offsets, int64_t taps, int64_t channels,
                int64_t channel_step, float* patch) {
  if (channel_step != 1) {
    for (int64_t channel = 0; channel < channels; ++channel) {
      const float* plane = input + channel * channel_step;
      for (int64_t tap = 0; tap < taps; ++tap) {
        patch[tap * channels + channel] = offsets[tap] == kPaddingTap ? 0 : plane[offsets[tap]];
      }
    }
    return;
  }
  for (int64_t tap = 0; tap < taps; ++tap, patch += channels) {
    const int64_t offset = offsets[tap];
    ForEachVector(kFloats, channels, [&](size_t at, size_t lanes) NNMUX_SIMD_LAMBDA {
      StoreUpTo(
          offset == kPaddingTap ? hn::Zero(kFloats) : LoadUpTo(kFloats, input + offset + at, lanes),
          kFloats, patch + at, lanes);
    });
  }
}

// Several vectors at once, so that their sums do not wait on each other.
template <int kVectors>
HWY_INLINE void SumVectors(const float* input, const int32_t* offsets, int64_t taps,
                           int64_t channels, const float* weights, const float* bias, float* sums,
                           int64_t first, size_t lanes) {
  Floats sum[kVectors];
  NNMUX_UNROLL for (int v = 0; v < kVectors; ++v) {
    sum[v] =
        bias != nullptr ? LoadUpTo(kFloats, bias + first + v * kLanes, lanes) : hn::Zero(kFloats);
  }
  for (int64_t tap = 0; tap < taps; ++tap) {
    if (offsets[tap] == kPaddingTap) continue;
    NNMUX_UNROLL for (int v = 0; v < kVectors; ++v) {
      const int64_t at = first + v * kLanes;
      const Floats x = LoadUpTo(kFloats, input + offsets[tap] + at, lanes);
      sum[v] = weights != nullptr
                   ? hn::MulAdd(x, LoadUpTo(kFloats, weights + tap * channels + at, lanes), sum[v])
                   : sum[v] + x;
    }
  }
  NNMUX_UNROLL for (int v = 0; v < kVectors; ++v) {
    StoreUpTo(sum[v], kFloats, sums + first + v * kLanes, lanes);
  }
}

void SumTaps(const float* input, const int32_t* offsets, int64_t taps, int64_t channels,
             const float* weights, const float* bias, float* sums) {
  int64_t at = 0;
  for (; at + 4 * kLanes <= channels; at += 4 * kLanes) {
    SumVectors<4>(input, offsets, taps, channels, weights, bias, sums, at, kLanes);
  }
  for (; at < channels; at += kLanes) {
    SumVectors<1>(input, offsets, taps, channels, weights, bias, sums, at, channels - at);
  }
}

void AddRuns(const Runs& shared, std::span<float> sums) {
  const Runs runs = shared;
  for (int64_t run = 0; run < runs.runs; ++run) {
    const int64_t start = runs.to + run * runs.to_step;
    const int64_t begin = HWY_MAX(start, 0);
    const int64_t end = HWY_MIN(start + runs.length, std::ssize(sums));
    if (begin >= end) continue;
    const float* from = runs.from + run * runs.from_step + (begin - start);
    float* to = sums.data() + begin;
    ForEachVector(kFloats, end - begin, [&](size_t at, size_t lanes) NNMUX_SIMD_LAMBDA {
      StoreUpTo(LoadUpTo(kFloats, from + at, lanes) + LoadUpTo(kFloats, to + at, lanes), kFloats,
                to + at, lanes);
    });
  }
}

const TapFunctions* GetTapFunctions() {
  static constexpr TapFunctions kFunctions{GatherTaps, SumTaps, AddRuns};
  return &kFunctions;
}

}  // namespace
}  // namespace nnmux::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace nnmux {

HWY_EXPORT(GetTapFunctions);

const TapFunctions& BestTapFunctions() { return *HWY_DYNAMIC_DISPATCH(GetTapFunctions)(); }

}  // namespace nnmux
#endif
