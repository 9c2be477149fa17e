#include "kernels/dense/depthwise_lines.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/dense/depthwise_lines.cc"
#include <hwy/foreach_target.h>  // Before highway.h.
#include <hwy/highway.h>

#include "kernels/dense/vectors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace nnmux::HWY_NAMESPACE {
namespace {

constexpr int kKernel = 3;

// Networks often have 8 channels more than a multiple of 16.
constexpr hn::CappedTag<float, 8> kNarrow;
constexpr int kNarrowLanes = hn::MaxLanes(kNarrow);

// Slides along the lines for one vector of channels. The weights stay in registers, and each input
// is loaded once and added to every output that it belongs to, so a step of `kStride` columns
// completes the oldest of the pending outputs. The clamp has `kSides` that need work, the low one
// first.
template <int kStride, int kLines, int kSides, class D>
HWY_INLINE void Slide(D d, const DepthwiseLines& lines, int64_t channel) {
  using V = hn::Vec<D>;
  constexpr int kInputs = (kLines - 1) * kStride + kKernel;
  constexpr int kPending = (kKernel + kStride - 1) / kStride;
  const int64_t channels = lines.channels;
  const auto input_end = static_cast<uint64_t>(lines.input_width * channels);
  const int64_t output_end = lines.output_width * channels;
  float* output = lines.output + channel;
  [[maybe_unused]] const V low = hn::Set(d, lines.low);
  [[maybe_unused]] const V high = hn::Set(d, lines.high);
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
      V sum = sums[line][kPending - 1];
      if constexpr (kSides > 0) sum = AtLeast(sum, low);
      if constexpr (kSides > 1) sum = AtMost(sum, high);
      if (HWY_LIKELY(to >= 0)) hn::StoreU(sum, d, output + line * output_end + to);
      NNMUX_UNROLL for (int age = kPending - 1; age > 0; --age) {
        sums[line][age] = sums[line][age - 1];
      }
      sums[line][0] = bias;
    }
  }
}

// The last vector ends at the last channel, so it may repeat some.
template <int kStride, int kLines, int kSides>
void ComputeLines(const DepthwiseLines& lines) {
  const int64_t channels = lines.channels;
  for (int64_t at = 0; at < channels;) {
    if (kNarrowLanes < kLanes && (channels - at <= kNarrowLanes || channels < kLanes)) {
      Slide<kStride, kLines, kSides>(kNarrow, lines, HWY_MIN(at, channels - kNarrowLanes));
      at += kNarrowLanes;
    } else {
      Slide<kStride, kLines, kSides>(kFloats, lines, HWY_MIN(at, channels - kLanes));
      at += kLanes;
    }
  }
}

template <int kStride, int kSides>
constexpr DepthwiseLineFunctions Functions() {
  if constexpr (kRegisters == 32) {
    return {ComputeLines<kStride, 1, kSides>, ComputeLines<kStride, 2, kSides>};
  }
  return {ComputeLines<kStride, 1, kSides>};
}

DepthwiseLineFunctions GetDepthwiseLineFunctions(const WindowAxis& x, int64_t channels,
                                                 const Activation& clamp) {
  if (x.kernel != kKernel || channels < kNarrowLanes || x.stride > 2 || x.dilation != 1) return {};
  // With a stride of 2 the loads take the time, and the clamp is free.
  if (x.stride == 2) return Functions<2, 2>();
  if (clamp.beta != Activation{}.beta) return Functions<1, 2>();
  return clamp.alpha != Activation{}.alpha ? Functions<1, 1>() : Functions<1, 0>();
}

}  // namespace
}  // namespace nnmux::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace nnmux {

HWY_EXPORT(GetDepthwiseLineFunctions);

DepthwiseLineFunctions BestDepthwiseLineFunctions(const WindowAxis& x, int64_t channels,
                                                  const Activation& clamp) {
  return HWY_DYNAMIC_DISPATCH(GetDepthwiseLineFunctions)(x, channels, clamp);
}

}  // namespace nnmux
#endif
