// Winograd's minimal filtering. A tile of m outputs of a kernel of r takes m + r - 1 products along
// each axis, and not m * r: the inputs and the kernel are taken as polynomials and multiplied at
// that many points, which are 0, some pairs +p and -p, and infinity.
#pragma once

#include <array>
#include <cstdint>

namespace nnmux {

struct WinogradAxis {
  static constexpr int kMostPoints = 8;

  constexpr int points() const { return outputs + kernel - 1; }
  constexpr int pairs() const { return (points() - 1) / 2; }
  // Points near 1, in pairs of near reciprocals, keep the rounding errors small.
  constexpr double Pair(int index) const {
    return points() == 6 ? std::array{0.625, 1.5}[index] : std::array{1.0, 2.0, 0.5}[index];
  }
  // What tap `tap` of the kernel weighs at point `point`, in the order 0, +p, -p, ..., infinity.
  double KernelCoefficient(int point, int tap) const;

  int outputs = 1;
  int kernel = 1;
};

struct WinogradShape {
  static constexpr int kMostPoints = 36;
  static constexpr int kMostOutputs = 16;

  constexpr int points() const { return y.points() * x.points(); }
  constexpr int outputs() const { return y.outputs * x.outputs; }

  WinogradAxis y;
  WinogradAxis x;
};

inline constexpr WinogradShape kWinogradShapes[] = {
    {{4, 3}, {4, 3}}, {{2, 3}, {2, 3}}, {{1, 1}, {4, 5}}};

// Both work on one tile. Transformed values lie `point_step` floats apart, in whole vectors.
struct WinogradFunctions {
  // `pixels` has a pointer for each input of the tile.
  void (*transform_input)(const float* const* pixels, int64_t channels, float* values,
                          int64_t point_step);
  // Adds the optional `bias`, clamps, and writes to `pixels`, one for each output.
  void (*transform_output)(const float* values, int64_t point_step, int64_t channels,
                           const float* bias, float low, float high, float* const* pixels);
};

// For kWinogradShapes[shape].
WinogradFunctions BestWinogradFunctions(int shape);

}  // namespace nnmux
