// The vector code of frame conversion. It works on runs, which are pieces of one resized row whose
// components stay in the first-level cache between the two halves.
#pragma once

#include <cstddef>
#include <cstdint>

#include "kernels/frames/colors.h"
#include "kernels/frames/taps.h"

namespace nnmux::frames {

// Long enough for most models' rows; with its tables a run takes under 32 KiB.
inline constexpr int64_t kRunPixels = 640;

struct alignas(kVectorPixels * sizeof(float)) RunComponents {
  float values[kMostComponents][kRunPixels];
};

// The two rows of a plane between which a resized row lies. They may be the same.
struct RowPair {
  const uint8_t* low;
  const uint8_t* high;
  float high_weight;
};

// Sets the plane's components for `count` pixels from `first` on, and up to the end of their last
// vector. `first` is a multiple of kVectorPixels, and `weights` are the columns' high ones.
using SampleRun = void (*)(const PlaneTaps& taps, const float* weights, const RowPair& rows,
                           int64_t first, int64_t count, RunComponents& run);
SampleRun FindSampleRun(const PlaneTaps& taps);

// Writes exactly `count` pixels. `components` has one for each of the mix's weights, all finite.
// Unless channels come last, they are `channel_stride` elements apart.
using StoreRun = void (*)(const ColorMix& mix, const float* const* components, int64_t count,
                          std::byte* to, int64_t channel_stride);
StoreRun FindStoreRun(ElementType type, int64_t channels, bool channels_last);

}  // namespace nnmux::frames
