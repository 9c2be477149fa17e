// Which bytes of a frame each resized pixel comes from.
#pragma once

#include <cstdint>
#include <vector>

#include "graph/ops/frame.h"

namespace nnmux::frames {

// Vectors shuffle bytes only within blocks of 16, which is four floats. So each group of four
// pixels loads 16-byte windows of a row, and shuffles its samples out of them. A gather instruction
// would take several times as long, and NEON has none.
inline constexpr int64_t kWindowBytes = 16;
inline constexpr int64_t kGroupPixels = 4;
// Tables and runs are padded to whole vectors of the widest target.
inline constexpr int64_t kVectorPixels = 16;

// The two neighbours of a resized position along one axis.
struct Taps {
  // `position` is among the `resized` that stand for `extent` pixels from `first` on.
  Taps(int64_t position, int64_t resized, int64_t first, int64_t extent);

  int64_t low;
  int64_t high;  // The same as `low` where its weight is 0.
  float high_weight;
};

// How to take the samples for a resized row out of any row of one plane.
struct PlaneTaps {
  // `columns` has a multiple of kVectorPixels entries.
  PlaneTaps(const std::vector<SampleLayout>& samples, int64_t row_bytes,
            const std::vector<Taps>& columns);

  // For each group: 1, 2 or 4, the fewest that hold its samples. They take equal shares of it.
  int windows = 1;
  int first_component = 0;
  int components = 0;
  // Of each group's windows. They end inside the row, unless that is shorter than one.
  std::vector<int32_t> starts;
  // For each component, for each pixel: byte 0 picks the low tap from the pixel's window, and byte
  // 2 the high one. The other two give zero.
  std::vector<uint32_t> shuffles;
  int64_t pixels = 0;
};

}  // namespace nnmux::frames
