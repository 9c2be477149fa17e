// Depthwise convolution by strips: a few neighbouring outputs of one line stay in registers while
// the kernel's rows go by. Taps in the padding are left out, which is a third of those of a 5x5
// kernel on a 7x7 image.
#include "kernels/dense/depthwise_strips.h"

#include "base/aligned_bytes.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/dense/depthwise_strips.cc"
#include <hwy/foreach_target.h>  // Before highway.h.
#include <hwy/highway.h>

#include "kernels/dense/activate-inl.h"

HWY_BEFORE_NAMESPACE();
namespace nnmux::HWY_NAMESPACE {
namespace {

// A sum takes its taps one after another, so it needs about eight others beside it to keep two
// multiply-add units busy. Two vectors of channels also share the tests for padding.
constexpr int kMostVectors = kRegisters == 32 ? 2 : 1;
// Fewer channels than lanes are common only with the widest vectors, whose masks are free.
constexpr bool kTakesFewChannels = kLanes == 16;

// One strip, for the vectors of channels that start at `channel`.
template <int kKernel, int kStride, int kWidth, int kVectors>
HWY_INLINE void Strip(const DepthwiseStrips& job, int64_t row, int64_t column, int64_t channel) {
  constexpr int kInputs = (kWidth - 1) * kStride + kKernel;
  const int64_t channels = job.channels;
  const int64_t top = row * kStride - job.y.pad_begin;
  const int64_t left = column * kStride - job.x.pad_begin;
  const int64_t first = std::clamp<int64_t>(-left, 0, kInputs);
  const int64_t end = std::clamp<int64_t>(job.x.input - left, first, kInputs);
  const uint32_t inside = (1u << end) - (1u << first);

  const size_t lanes = kTakesFewChannels && kVectors == 1 ? HWY_MIN(channels, kLanes) : kLanes;
  const auto load = [&](const float* from) NNMUX_SIMD_LAMBDA {
    return kTakesFewChannels && kVectors == 1 ? LoadFirst(kFloats, from, lanes)
                                              : hn::LoadU(kFloats, from);
  };

  Floats sums[kWidth][kVectors];
  NNMUX_UNROLL for (int v = 0; v < kVectors; ++v) {
    const Floats bias =
        job.bias != nullptr ? load(job.bias + channel + v * kLanes) : hn::Zero(kFloats);
    NNMUX_UNROLL for (int x = 0; x < kWidth; ++x) sums[x][v] = bias;
  }
  const int64_t end_row = std::min<int64_t>(job.y.input - top, kKernel);
  for (int64_t y = std::max<int64_t>(-top, 0); y < end_row; ++y) {
    Floats weights[kKernel][kVectors];
    const float* taps = job.weights + y * kKernel * channels + channel;
    ForEachOf(weights, [&](Floats& weight, int tap, int v) NNMUX_SIMD_LAMBDA {
      weight = load(taps + tap * channels + v * kLanes);
    });
    int64_t at = ((top + y) * job.x.input + left) * channels + channel;
    _Pragma("GCC unroll 32") for (int i = 0; i < kInputs; ++i, at += channels) {
      if (HWY_UNLIKELY((inside >> i & 1) == 0)) continue;
      NNMUX_UNROLL for (int v = 0; v < kVectors; ++v) {
        const Floats value = load(job.input + at + v * kLanes);
        NNMUX_UNROLL for (int tap = i % kStride; tap < kKernel; tap += kStride) {
          const int x = (i - tap) / kStride;
          if (x >= 0 && x < kWidth) sums[x][v] = hn::MulAdd(value, weights[tap][v], sums[x][v]);
        }
      }
    }
  }

  const int64_t start = (row * job.x.output + column) * channels + channel;
  const int64_t count = job.x.output - column;
  if (const float* residual = job.residual) {
    ForEachOf(sums, [&](Floats& sum, int x, int v) NNMUX_SIMD_LAMBDA {
      if (x < count) sum += load(residual + start + x * channels + v * kLanes);
    });
  }
  Activate(job.activation, sums);
  float* output = job.output + start;
  ForEachOf(sums, [&](Floats& sum, int x, int v) NNMUX_SIMD_LAMBDA {
    if (HWY_LIKELY(x < count)) StoreUpTo(sum, kFloats, output + x * channels + v * kLanes, lanes);
  });
}

template <int kKernel, int kStride, int kWidth, int kVectors>
HWY_NOINLINE void Strips(const DepthwiseStrips& job, int64_t channel) {
  // The weights often come from memory, in strides that no processor foresees.
  constexpr int kFloatsPerLine = kAlignment / sizeof(float);
  for (int64_t tap = 0; tap < kKernel * kKernel; ++tap) {
    const int64_t next = tap * job.channels + channel + kVectors * kLanes;
    NNMUX_UNROLL for (int at = 0; at < kVectors * kLanes; at += kFloatsPerLine) {
      PrefetchToL2(reinterpret_cast<uintptr_t>(job.weights) + (next + at) * sizeof(float));
    }
  }
  for (int64_t row = job.rows.begin; row < job.rows.end; ++row) {
    for (int64_t column = 0; column < job.x.output; column += kWidth) {
      Strip<kKernel, kStride, kWidth, kVectors>(job, row, column, channel);
    }
  }
}

// The last vectors end at the last channel, so they may repeat some.
template <int kKernel, int kStride, int kWidth>
void AllChannels(const DepthwiseStrips& job) {
  constexpr int64_t kBlock = kMostVectors * kLanes;
  for (int64_t at = 0; at < job.channels; at += kBlock) {
    if (job.channels - at > kLanes && job.channels >= kBlock) {
      Strips<kKernel, kStride, kWidth, kMostVectors>(job, std::min(at, job.channels - kBlock));
      continue;
    }
    for (int64_t part = at; part < std::min(at + kBlock, job.channels); part += kLanes) {
      Strips<kKernel, kStride, kWidth, 1>(
          job, std::max<int64_t>(std::min(part, job.channels - kLanes), 0));
    }
  }
}

template <int kKernel>
DepthwiseStripFunction ForKernel(const WindowAxis& x) {
  // Images are mostly 7 or 8 times a power of two wide.
  const bool sevens = RoundUp(x.output, 7) < RoundUp(x.output, 8);
  if (x.stride == 1) return sevens ? AllChannels<kKernel, 1, 7> : AllChannels<kKernel, 1, 8>;
  return AllChannels<kKernel, 2, 7>;
}

DepthwiseStripFunction GetDepthwiseStripFunction(const WindowAxis& x, int64_t channels) {
  if ((channels < kLanes && !kTakesFewChannels) || x.stride > 2) return nullptr;
  if (x.kernel == 5) return ForKernel<5>(x);
  return x.kernel == 7 ? ForKernel<7>(x) : nullptr;
}

}  // namespace
}  // namespace nnmux::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace nnmux {

HWY_EXPORT(GetDepthwiseStripFunction);

DepthwiseStripFunction BestDepthwiseStripFunction(const WindowAxis& x, int64_t channels) {
  return HWY_DYNAMIC_DISPATCH(GetDepthwiseStripFunction)(x, channels);
}

}  // namespace nnmux
#endif
