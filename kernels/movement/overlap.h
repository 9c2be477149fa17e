// Tests one box against many, in SIMD.
#pragma once

#include <cstdint>

namespace nnmux {

struct BoxEdges {
  float top, left, bottom, right;
};

// Boxes, by edge. Unused places hold zeros, which overlap nothing.
struct alignas(64) BoxBlock {
  static constexpr int64_t kSize = 16;

  float top[kSize], left[kSize], bottom[kSize], right[kSize];
};

// Whether `box` and any box in `blocks` have an intersection over union above `threshold`, which is
// not negative.
using OverlapTest = bool (*)(const BoxEdges& box, const BoxBlock* blocks, int64_t block_count,
                             float threshold);
OverlapTest ChooseOverlapTest();

}  // namespace nnmux
