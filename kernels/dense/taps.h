// Finds the input pixels under a convolution's window, in any number of dimensions.
#pragma once

#include <array>
#include <span>
#include <vector>

#include "graph/ops/dense.h"
#include "kernels/dense/matrix.h"

namespace nnmux {

// Offsets count floats from the start of the input; a tensor has at most 2^30.
inline constexpr int32_t kPaddingTap = -1;

// Counts a table of so many offsets against the plan's GrowthLimit, before it is made.
absl::Status CountTapOffsets(int64_t offsets);

// The batch is its first axis, so output pixels are numbered through the whole batch.
class TapFinder {
 public:
  using Position = std::array<int64_t, kMaxRank>;

  // Neighbouring input pixels are `pixel_step` floats apart, and images `image_step`.
  TapFinder(const ConvGeometry& conv, int64_t pixel_step, int64_t image_step);

  // Calls body(position, pixel, count) for each run of `pixels` along the last axis.
  template <typename Body>
  void ForEachRun(Range pixels, const Body& body) const {
    Position position = PositionOf(pixels.begin);
    for (int64_t pixel = pixels.begin; pixel < pixels.end;) {
      const int64_t count = std::min(axes_.back().output - position[last()], pixels.end - pixel);
      body(position, pixel, count);
      pixel += count;
      NextLine(position);
    }
  }
  // Calls body(position, pixel) for each of `pixels`.
  template <typename Body>
  void ForEachPixel(Range pixels, const Body& body) const {
    ForEachRun(pixels, [&](Position position, int64_t pixel, int64_t count) {
      for (int64_t i = 0; i < count; ++i, ++position[last()]) body(position, pixel + i);
    });
  }

  Position PositionOf(int64_t pixel) const;

  // Fills in an offset, or kPaddingTap, for each tap of the output at `position`.
  void FindTaps(const Position& position, int32_t* offsets) const;
  // The same for a transposed convolution: the input pixel that each tap brings to this output.
  void FindTransposedTaps(const Position& position, int32_t* offsets) const;

  // Interior pixels have no tap in the padding.
  int64_t interior_pixels() const;
  // Of the `count` pixels from `position` on, the interior ones, counted from that one.
  Range InteriorOfRun(const Position& position, int64_t count) const;
  // The offset of the first tap, which may lie outside the input, and what it grows by along a run.
  int64_t Origin(const Position& position) const;
  int64_t run_step() const { return axes_.back().stride * axes_.back().step; }
  // The offsets of an interior pixel's taps from its origin. There must be such a pixel.
  std::vector<int32_t> InteriorTaps() const;

  size_t last() const { return axes_.size() - 1; }

 private:
  struct Axis : WindowAxis {
    int64_t step;
    Range interior;
  };

  void NextLine(Position& position) const;
  template <typename Source>
  void Expand(int32_t* offsets, const Source& source) const;

  std::vector<Axis> axes_;
};

// Evenly spaced runs of floats, and where they go.
struct Runs {
  const float* from = nullptr;
  int64_t from_step = 0;
  int64_t runs = 0;
  int64_t length = 0;
  int64_t to = 0;
  int64_t to_step = 0;
};

// Loops over one pixel's taps, vectorised along the channels.
struct TapFunctions {
  // patch[tap][channel] = input[offsets[tap] + channel * channel_step], or 0 in the padding.
  void (*gather)(const float* input, const int32_t* offsets, int64_t taps, int64_t channels,
                 int64_t channel_step, float* patch);
  // sums[channel] = bias[channel] + the sum of input[offsets[tap] + channel] *
  // weights[tap][channel] Null weights are ones, and a null bias is zero.
  void (*sum)(const float* input, const int32_t* offsets, int64_t taps, int64_t channels,
              const float* weights, const float* bias, float* sums);
  // Adds the runs to `sums`, but for what would fall outside.
  void (*add_runs)(const Runs& runs, std::span<float> sums);
};

const TapFunctions& BestTapFunctions();

}  // namespace nnmux
