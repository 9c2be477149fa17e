#include "kernels/dense/depthwise_lines.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/dense/depthwise_lines.cc"
#include <hwy/foreach_target.h>  // Before highway.h.
#include <hwy/highway.h>

#include "kernels/dense/vectors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace nnmux::HWY_NAMESPACE {
namespace {

// Networks often have 8 channels more than a multiple of 16.
constexpr hn::CappedTag<float, 8> kNarrow;
constexpr int kNarrowLanes = hn::MaxLanes(kNarrow);

// Slides along the lines for one vector of channels. The weights stay in registers, and each input
// is loaded once and added to every output that it belongs to, so a step of `kStride` columns
// completes the oldest of the pending outputs.
template <int kKernel, int kStride, int kLines, class D>
HWY_INLINE void Slide(D d, const DepthwiseLines& lines, int64_t channel) {
  using V = hn::Vec<D>;
  constexpr int kInputs = (kLines - 1) * kStride + kKernel;
  constexpr int kPending = (kKernel + kStride - 1) / kStride;
  const int64_t channels = lines.channels;
  const auto input_end = static_cast<uint64_t>(lines.input_width * channels);
  const int64_t output_end = lines.output_width * channels;
  float* output = lines.output + channel;
  const V low = hn::Set(d, lines.low);
  const V high = hn::Set(d, lines.high);
  const V bias = lines.bias != nullptr ? hn::LoadU(d, lines.bias + channel) : hn::Zero(d);

  const float* inputs[kInputs];
  NNMUX_UNROLL for (int y = 0; y < kInputs; ++y) inputs[y] = lines.inputs[y] + channel;
  V weights[kKernel][kKernel];
  NNMUX_UNROLL for (int y = 0; y < kKernel; ++y) {
    NNMUX_UNROLL for (int x = 0; x < kKernel; ++x) {
      weights[y][x] = hn::LoadU(d, lines.weights + (y * kKernel + x) * channels + channel);
    }
  }
  V sums[kLines][kPending];
  NNMUX_UNROLL for (int line = 0; line < kLines; ++line) {
    NNMUX_UNROLL for (int age = 0; age < kPending; ++age) sums[line][age] = bias;
  }

  int64_t from = -lines.pad_left * channels;
  for (int64_t to = (1 - kPending) * channels; to < output_end; to += channels) {
    NNMUX_UNROLL for (int column = 0; column < kStride; ++column, from += channels) {
      if (HWY_UNLIKELY(static_cast<uint64_t>(from) >= input_end)) continue;
      NNMUX_UNROLL for (int y = 0; y < kInputs; ++y) {
        const V value = hn::LoadU(d, inputs[y] + from);
        NNMUX_UNROLL for (int line = 0; line < kLines; ++line) {
          const int row = y - line * kStride;
          if (row < 0 || row >= kKernel) continue;
          NNMUX_UNROLL for (int x = column; x < kKernel; x += kStride) {
            V& sum = sums[line][x / kStride];
            sum = hn::MulAdd(value, weights[row][x], sum);
          }
        }
      }
    }
    NNMUX_UNROLL for (int line = 0; line < kLines; ++line) {
      if (HWY_LIKELY(to >= 0)) {
        hn::StoreU(AtMost(AtLeast(sums[line][kPending - 1], low), high), d,
                   output + line * output_end + to);
      }
      NNMUX_UNROLL for (int age = kPending - 1; age > 0; --age) {
        sums[line][age] = sums[line][age - 1];
      }
      sums[line][0] = bias;
    }
  }
}

// The last vector ends at the last channel, so it may repeat some.
template <int kKernel, int kStride, int kLines>
void ComputeLines(const DepthwiseLines& lines) {
  const int64_t channels = lines.channels;
  for (int64_t at = 0; at < channels;) {
    if (kNarrowLanes < kLanes && (channels - at <= kNarrowLanes || channels < kLanes)) {
      Slide<kKernel, kStride, kLines>(kNarrow, lines, HWY_MIN(at, channels - kNarrowLanes));
      at += kNarrowLanes;
    } else {
      Slide<kKernel, kStride, kLines>(kFloats, lines, HWY_MIN(at, channels - kLanes));
      at += kLanes;
    }
  }
}

template <int kKernel, int kStride>
DepthwiseLineFunctions Functions() {
  if constexpr (kKernel == 3 && kRegisters == 32) {
    return {ComputeLines<kKernel, kStride, 1>, ComputeLines<kKernel, kStride, 2>};
  }
  return {ComputeLines<kKernel, kStride, 1>};
}

DepthwiseLineFunctions GetDepthwiseLineFunctions(int64_t kernel, int64_t stride, int64_t channels) {
  if (channels < kNarrowLanes || stride > 2) return {};
  if (kernel == 3) return stride == 1 ? Functions<3, 1>() : Functions<3, 2>();
  if (kernel == 5) return stride == 1 ? Functions<5, 1>() : Functions<5, 2>();
  return {};
}

}  // namespace
}  // namespace nnmux::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace nnmux {

HWY_EXPORT(GetDepthwiseLineFunctions);

DepthwiseLineFunctions BestDepthwiseLineFunctions(int64_t kernel, int64_t stride,
                                                  int64_t channels) {
  return HWY_DYNAMIC_DISPATCH(GetDepthwiseLineFunctions)(kernel, stride, channels);
}

}  // namespace nnmux
#endif
