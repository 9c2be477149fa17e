// Winograd's minimal filtering. A tile of m outputs of a kernel of r takes m + r - 1 products along
// each axis, and not m * r: the inputs and the kernel are taken as polynomials and multiplied at
// that many points, which are 0, some pairs +p and -p, and infinity.
#pragma once

#include <array>
#include <cstdint>

#include "graph/ops/activation.h"

namespace nnmux {

struct WinogradAxis {
  constexpr int points() const { return outputs + kernel - 1; }
  constexpr int pairs() const { return (points() - 1) / 2; }
  // Points near 1, in pairs of near reciprocals, keep the rounding errors small.
  constexpr double Pair(int index) const {
    if (points() == 10) return std::array{0.4375, 0.8125, 1.25, 2.25}[index];
    return points() == 6 ? std::array{0.625, 1.5}[index] : std::array{1.0, 2.0, 0.5}[index];
  }
  // What tap `tap` of the kernel weighs at point `point`, in the order 0, +p, -p, ..., infinity.
  double KernelCoefficient(int point, int tap) const;

  int outputs = 1;
  int kernel = 1;
};

struct WinogradShape {
  constexpr int points() const { return y.points() * x.points(); }
  constexpr int outputs() const { return y.outputs * x.outputs; }

  WinogradAxis y;
  WinogradAxis x;
};

inline constexpr WinogradShape kWinogradShapes[] = {
    {{4, 3}, {4, 3}}, {{2, 3}, {2, 3}}, {{1, 1}, {4, 5}}, {{1, 1}, {8, 3}},
    {{1, 1}, {6, 5}}, {{1, 1}, {4, 7}}, {{1, 1}, {2, 3}}};

// Where a tile's pixels lie in an image, in floats.
struct TilePixels {
  // Of the first pixel, which need not be inside the image.
  int64_t origin = 0;
  int64_t row_step = 0;
  int64_t column_step = 0;
  // A bit for each row and each column that is inside the image.
  uint32_t rows = 0;
  uint32_t columns = 0;
};

// Where a tile's transformed values lie: `point_step` floats apart, each padded to whole vectors.
struct TilePoints {
  float* data = nullptr;
  int64_t point_step = 0;
  int64_t channels = 0;
};

// image = activation(sums + bias + residual). Both of those are optional.
struct TileOutput {
  float* image = nullptr;
  const float* bias = nullptr;
  const float* residual = nullptr;
  Activation activation;
};

// Successive tiles of a line that lie wholly inside it. They are a pixel apart, but for a leap
// after every `dilation` of them. Steps are in floats.
struct TileRun {
  int64_t tiles = 0;
  // Of the first tile, below `dilation`.
  int64_t phase = 0;
  int64_t dilation = 1;
  int64_t pixel_step = 0;
  // From one tile's transformed values to the next's.
  int64_t tile_step = 0;
};

struct WinogradFunctions {
  // In place, from a run of `count` floats for each tap to one for each point, `step` apart. They
  // are aligned whole vectors.
  void (*transform_kernel)(float* runs, int64_t count, int64_t step);
  // Tiles of one row first multiply negative inputs by `leak`, which is in (0, 1].
  void (*transform_input)(const float* image, float leak, const TilePixels& pixels,
                          const TilePoints& points);
  void (*transform_output)(const TilePoints& points, const TilePixels& pixels,
                           const TileOutput& output);
  // Null unless tiles have one row. These start from the first tile's arguments, and save the
  // setting up, which for a narrow layer costs as much as a tile.
  void (*transform_inputs)(const float* image, float leak, TilePixels pixels, TilePoints points,
                           TileRun run) = nullptr;
  void (*transform_outputs)(TilePoints points, TilePixels pixels, TileOutput output,
                            TileRun run) = nullptr;
};

// For kWinogradShapes[shape].
WinogradFunctions BestWinogradFunctions(int shape);

}  // namespace nnmux
