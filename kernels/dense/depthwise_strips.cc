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

struct Form {
  int kernel;
  int stride;
  int width;
  // Each lane then takes every input of its group in turn.
  bool grouped = false;
};

// How many of first, first + step, ... lie before `limit`, if not more than `most`.
HWY_INLINE int64_t CountBefore(int64_t limit, int64_t first, int64_t step, int64_t most) {
  const int64_t distance = std::max<int64_t>(limit - first, 0);
  return std::min(HWY_LIKELY(step == 1) ? distance : DivideRoundingUp(distance, step), most);
}

// One strip, for the vectors of channels that start at `channel`. The outputs of a dilated kernel's
// strip are as far apart as its taps.
template <Form kForm, int kVectors>
HWY_INLINE void Strip(const DepthwiseStrips& job, int64_t row, int64_t column, int64_t channel) {
  constexpr int kInputs = (kForm.width - 1) * kForm.stride + kForm.kernel;
  const int64_t channels = job.channels;
  const int64_t dilation = job.x.dilation;
  const int64_t step = dilation * channels;
  const int64_t top = row * kForm.stride - job.y.pad_begin;
  const int64_t left = column * kForm.stride - job.x.pad_begin;
  const uint32_t inside = (1u << CountBefore(job.x.input, left, dilation, kInputs)) -
                          (1u << CountBefore(0, left, dilation, kInputs));
  const size_t lanes = kTakesFewChannels && kVectors == 1 ? HWY_MIN(channels, kLanes) : kLanes;
  const auto load = [&](const float* from) NNMUX_SIMD_LAMBDA {
    return kTakesFewChannels && kVectors == 1 ? LoadFirst(kFloats, from, lanes)
                                              : hn::LoadU(kFloats, from);
  };

  Floats sums[kForm.width][kVectors];
  NNMUX_UNROLL for (int v = 0; v < kVectors; ++v) {
    const Floats bias =
        job.bias != nullptr ? load(job.bias + channel + v * kLanes) : hn::Zero(kFloats);
    NNMUX_UNROLL for (int x = 0; x < kForm.width; ++x) sums[x][v] = bias;
  }
  const hn::ScalableTag<int32_t> numbers;
  const int32_t members = kForm.grouped ? static_cast<int32_t>(job.group_channels) : 1;
  const auto group_starts = hn::Iota(numbers, 0) & hn::Set(numbers, -members);
  const int64_t end_row = CountBefore(job.y.input, top, dilation, kForm.kernel);
  for (int64_t y = CountBefore(0, top, dilation, kForm.kernel); y < end_row; ++y) {
    for (int32_t member = 0; member < members; ++member) {
      const auto sources = hn::IndicesFromVec(kFloats, group_starts + hn::Set(numbers, member));
      Floats weights[kForm.kernel][kVectors];
      const float* taps = job.weights + (y * kForm.kernel * members + member) * channels + channel;
      ForEachOf(weights, [&](Floats& weight, int tap, int v) NNMUX_SIMD_LAMBDA {
        weight = load(taps + tap * channels * members + v * kLanes);
      });
      int64_t at = ((top + y * dilation) * job.x.input + left) * channels + channel;
      _Pragma("GCC unroll 32") for (int i = 0; i < kInputs; ++i, at += step) {
        if (HWY_UNLIKELY((inside >> i & 1) == 0)) continue;
        NNMUX_UNROLL for (int v = 0; v < kVectors; ++v) {
          Floats value = load(job.input + at + v * kLanes);
          if (kForm.grouped) value = hn::TableLookupLanes(value, sources);
          NNMUX_UNROLL for (int tap = i % kForm.stride; tap < kForm.kernel; tap += kForm.stride) {
            const int x = (i - tap) / kForm.stride;
            if (x < 0 || x >= kForm.width) continue;
            sums[x][v] = hn::MulAdd(value, weights[tap][v], sums[x][v]);
          }
        }
      }
    }
  }

  const int64_t start = (row * job.x.output + column) * channels + channel;
  const int64_t count = CountBefore(job.x.output, column, dilation, kForm.width);
  if (const float* residual = job.residual) {
    ForEachOf(sums, [&](Floats& sum, int x, int v) NNMUX_SIMD_LAMBDA {
      if (x < count) sum += load(residual + start + x * step + v * kLanes);
    });
  }
  Activate(job.activation, sums);
  float* output = job.output + start;
  ForEachOf(sums, [&](Floats& sum, int x, int v) NNMUX_SIMD_LAMBDA {
    if (HWY_LIKELY(x < count)) StoreUpTo(sum, kFloats, output + x * step + v * kLanes, lanes);
  });
}

template <Form kForm, int kVectors>
HWY_NOINLINE void Strips(const DepthwiseStrips& job, int64_t channel) {
  // The weights often come from memory, in strides that no processor foresees.
  constexpr int kFloatsPerLine = kAlignment / sizeof(float);
  for (int64_t tap = 0; tap < job.group_channels * kForm.kernel * kForm.kernel; ++tap) {
    const int64_t next = tap * job.channels + channel + kVectors * kLanes;
    NNMUX_UNROLL for (int at = 0; at < kVectors * kLanes; at += kFloatsPerLine) {
      PrefetchToL2(reinterpret_cast<uintptr_t>(job.weights) + (next + at) * sizeof(float));
    }
  }
  for (int64_t row = job.rows.begin; row < job.rows.end; ++row) {
    for (int64_t first = 0; first < job.x.output; first += kForm.width * job.x.dilation) {
      const int64_t end = std::min(first + job.x.dilation, job.x.output);
      for (int64_t column = first; column < end; ++column) {
        Strip<kForm, kVectors>(job, row, column, channel);
      }
    }
  }
}

// The last vectors end at the last channel, so they may repeat some.
template <Form kForm>
void AllChannels(const DepthwiseStrips& job) {
  constexpr int64_t kBlock = kMostVectors * kLanes;
  for (int64_t at = 0; at < job.channels; at += kBlock) {
    if (job.channels - at > kLanes && job.channels >= kBlock) {
      Strips<kForm, kMostVectors>(job, std::min(at, job.channels - kBlock));
      continue;
    }
    for (int64_t part = at; part < std::min(at + kBlock, job.channels); part += kLanes) {
      Strips<kForm, 1>(job, std::max<int64_t>(std::min(part, job.channels - kLanes), 0));
    }
  }
}

template <int kKernel, bool kGrouped = false>
DepthwiseStripFunction ForKernel(const WindowAxis& x) {
  if (x.stride == 2) return AllChannels<Form{kKernel, 2, 7, kGrouped}>;
  // Images are mostly 7 or 8 times a power of two wide. Only the commonest kernel has both.
  if constexpr (kKernel == 5) {
    const int64_t width = DivideRoundingUp(x.output, x.dilation);
    if (RoundUp(width, 8) <= RoundUp(width, 7)) return AllChannels<Form{kKernel, 1, 8}>;
  }
  return AllChannels<Form{kKernel, 1, 7, kGrouped}>;
}

DepthwiseStripFunction GetDepthwiseStripFunction(const WindowAxis& x, int64_t channels,
                                                 int64_t group_channels) {
  if ((channels < kLanes && !kTakesFewChannels) || x.stride > (x.dilation == 1 ? 2 : 1)) {
    return nullptr;
  }
  if (group_channels > 1) {
    const bool fit = group_channels < kLanes && kLanes % group_channels == 0;
    return fit && x.kernel == 3 ? ForKernel<3, true>(x) : nullptr;
  }
  if (x.kernel == 3 && x.dilation > 1) return AllChannels<Form{3, 1, 7}>;
  if (x.kernel == 5) return ForKernel<5>(x);
  return x.kernel == 7 ? ForKernel<7>(x) : nullptr;
}

}  // namespace
}  // namespace nnmux::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace nnmux {

HWY_EXPORT(GetDepthwiseStripFunction);

DepthwiseStripFunction BestDepthwiseStripFunction(const WindowAxis& x, int64_t channels,
                                                  int64_t group_channels) {
  return HWY_DYNAMIC_DISPATCH(GetDepthwiseStripFunction)(x, channels, group_channels);
}

}  // namespace nnmux
#endif
