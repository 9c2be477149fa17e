#include "kernels/dense/first_layer_lines.h"

#include "base/aligned_bytes.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/dense/first_layer_lines.cc"
#include <hwy/foreach_target.h>  // Before highway.h.
#include <hwy/highway.h>

#include "kernels/dense/activate-inl.h"

HWY_BEFORE_NAMESPACE();
namespace nnmux::HWY_NAMESPACE {
namespace {

HWY_INLINE void Prefetch(const FirstLayerLine& line, int64_t pixel, int64_t pixels) {
  const int64_t end = (pixel + pixels) * line.upcoming_pixel_bytes;
  for (int64_t at = pixel * line.upcoming_pixel_bytes; at < end; at += kAlignment) {
    for (const uintptr_t run : line.upcoming) PrefetchToL2(run + at);
  }
}

// A vector of sums holds half as many channels as it has lanes, for two pixels in turn. So one
// load feeds twice the multiply-adds that it otherwise would, and 8 or 24 channels waste no lanes.
template <int kVectors>
HWY_NOINLINE void ComputeChannels(const FirstLayerLine& line, int64_t channel) {
  // As many as the registers allow; see kTileRows in tile.cc.
  constexpr int kPairs = kLanes == 16 || kVectors == 1 ? 8 : kVectors == 2 ? 6 : 4;
  static_assert(2 * kPairs <= FirstLayerLine::kOverrun);
  const int64_t channels = line.channels;
  const int64_t weights_step = WholeVectors(2 * channels);
  const int64_t channels_left = channels - channel;
  for (int64_t pixel = 0; pixel < line.pixels; pixel += 2 * kPairs) {
    if (channel == 0) Prefetch(line, pixel, 2 * kPairs);
    Floats sums[kPairs][kVectors];
    ForEachOf(sums, [&](Floats& sum, int, int v) NNMUX_SIMD_LAMBDA {
      sum = hn::LoadU(kFloats, line.bias + 2 * channel + v * kLanes);
    });
    const float* right = line.weights + 2 * channel;
    for (int64_t k = 0; k < line.depth; ++k, right += weights_step) {
      Floats weights[kVectors];
      NNMUX_UNROLL for (int v = 0; v < kVectors; ++v) {
        weights[v] = hn::Load(kFloats, right + v * kLanes);
      }
      const float* input = line.input + pixel + line.offsets[k];
      NNMUX_UNROLL for (int pair = 0; pair < kPairs; ++pair) {
        const Floats x = RepeatPair(input + 2 * pair);
        NNMUX_UNROLL for (int v = 0; v < kVectors; ++v) {
          sums[pair][v] = hn::MulAdd(x, weights[v], sums[pair][v]);
        }
      }
    }
    Activate(line.activation, sums);
    float* output = line.output + pixel * channels + channel;
    const int64_t pixels_left = line.pixels - pixel;
    NNMUX_UNROLL for (int p = 0; p < 2 * kPairs; ++p, output += channels) {
      if (HWY_UNLIKELY(p == pixels_left)) break;
      NNMUX_UNROLL for (int v = 0; v < kVectors; v += 2) {
        const Floats low = sums[p / 2][v];
        const Floats high = sums[p / 2][HWY_MIN(v + 1, kVectors - 1)];
        StoreChannels(
            p % 2 == 0 ? hn::ConcatEven(kFloats, high, low) : hn::ConcatOdd(kFloats, high, low),
            output + v / 2 * kLanes, channels_left - v / 2 * kLanes);
      }
    }
  }
}

void Compute(const FirstLayerLine& line) {
  for (int64_t channel = 0; channel < line.channels; channel += kLanes) {
    const int64_t vectors = WholeVectors(2 * (line.channels - channel)) / kLanes;
    if (vectors == 1) return ComputeChannels<1>(line, channel);
    if (vectors == 3) return ComputeChannels<3>(line, channel);
    ComputeChannels<2>(line, channel);
  }
}

void Pool(const PooledLine& shared) {
  const PooledLine line = shared;
  const int64_t channels = line.channels;
  const Floats lowest = hn::Set(kFloats, -std::numeric_limits<float>::infinity());
  // In MaxPool's order of operands, so that NaN is treated alike.
  ForEachVector(kFloats, line.x.input * channels, [&](size_t at, size_t lanes) NNMUX_SIMD_LAMBDA {
    Floats most = lowest;
    NNMUX_UNROLL for (const float* input : line.inputs) {
      most = hn::Max(LoadUpTo(kFloats, input + at, lanes), most);
    }
    hn::StoreU(most, kFloats, line.maxima + at);
  });
  for (int64_t pixel = 0; pixel < line.x.output; ++pixel) {
    const int64_t left = pixel * line.x.stride - line.x.pad_begin;
    const int64_t first = HWY_MAX(left, 0);
    const int64_t last = HWY_MIN(left + line.x.kernel, line.x.input) - 1;
    const int64_t middle = HWY_MIN(first + 1, last);
    ForEachVector(kFloats, channels, [&](size_t at, size_t lanes) NNMUX_SIMD_LAMBDA {
      const auto column = [&](int64_t x) NNMUX_SIMD_LAMBDA {
        return hn::LoadU(kFloats, line.maxima + x * channels + at);
      };
      StoreChannels(hn::Max(hn::Max(column(first), column(middle)), column(last)),
                    line.output + pixel * channels + at, lanes);
    });
  }
}

template <int kParts>
HWY_INLINE void DealInto(const float* from, int64_t count, float* to, int64_t part_step) {
  const int64_t rounds = count / kParts;
  const int64_t vectorised = rounds < kLanes ? 0 : rounds;
  for (int64_t next = 0; next < vectorised; next += kLanes) {
    const int64_t at = HWY_MIN(next, rounds - kLanes);  // The last vector may repeat some.
    Floats parts[kParts];
    if constexpr (kParts == 3) {
      hn::LoadInterleaved3(kFloats, from + 3 * at, parts[0], parts[1], parts[2]);
    } else if constexpr (kParts == 2) {
      const Floats low = hn::LoadU(kFloats, from + 2 * at);
      const Floats high = hn::LoadU(kFloats, from + 2 * at + kLanes);
      parts[0] = hn::ConcatEven(kFloats, high, low);
      parts[1] = hn::ConcatOdd(kFloats, high, low);
    } else {
      parts[0] = hn::LoadU(kFloats, from + at);
    }
    NNMUX_UNROLL for (int part = 0; part < kParts; ++part) {
      hn::StoreU(parts[part], kFloats, to + part * part_step + at);
    }
  }
  for (int64_t i = vectorised * kParts; i < count; ++i) {
    to[i % kParts * part_step + i / kParts] = from[i];
  }
}

void Deal(const float* from, int64_t count, int64_t parts, float* to, int64_t part_step) {
  if (parts == 1) return DealInto<1>(from, count, to, part_step);
  if (parts == 2) return DealInto<2>(from, count, to, part_step);
  DealInto<3>(from, count, to, part_step);
}

const FirstLayerFunctions* GetFirstLayerFunctions() {
  static constexpr FirstLayerFunctions kFunctions{Compute, Pool, Deal};
  return &kFunctions;
}

}  // namespace
}  // namespace nnmux::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace nnmux {

HWY_EXPORT(GetFirstLayerFunctions);

const FirstLayerFunctions& BestFirstLayerFunctions() {
  return *HWY_DYNAMIC_DISPATCH(GetFirstLayerFunctions)();
}

}  // namespace nnmux
#endif
