// The vector loops of kernels/dense/first_layer.cc.
#pragma once

#include <array>
#include <cstdint>
#include <span>

#include "graph/ops/activation.h"
#include "graph/ops/window.h"

namespace nnmux {

// A run of output pixels in one line.
struct FirstLayerLine {
  // The widest tile. So many pixels past the last may be read, to no effect.
  static constexpr int64_t kOverrun = 16;

  // Step `k` of the depth reads pixel `p` at input[offsets[k] + p].
  const float* input = nullptr;
  const int32_t* offsets = nullptr;
  int64_t depth = 0;
  // [depth][2 * channels, in whole vectors]: each weight stands twice, for a pair of pixels.
  const float* weights = nullptr;
  // One such row.
  const float* bias = nullptr;
  int64_t channels = 0;
  int64_t pixels = 0;
  float* output = nullptr;
  Activation activation;
  // What to fetch into the cache meanwhile: runs of the picture, so many bytes for each pixel.
  std::span<const uintptr_t> upcoming;
  int64_t upcoming_pixel_bytes = 0;
};

// The maxima of one line of windows.
struct PooledLine {
  // The lines under them; some may be the same.
  std::array<const float*, 3> inputs;
  // Room for one such line, and for a vector more.
  float* maxima = nullptr;
  int64_t channels = 0;
  // Counted from the first of the inputs' pixels, with a kernel of at most 3.
  WindowAxis x;
  float* output = nullptr;
};

struct FirstLayerFunctions {
  void (*compute)(const FirstLayerLine& line);
  void (*pool)(const PooledLine& line);
  // to[i % parts * part_step + i / parts] = from[i] for i < count, where `parts` is 1, 2 or 3.
  void (*deal)(const float* from, int64_t count, int64_t parts, float* to, int64_t part_step);
};

const FirstLayerFunctions& BestFirstLayerFunctions();

}  // namespace nnmux
