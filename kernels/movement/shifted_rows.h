// Sums rows of floats that each lie a little further along, in SIMD.
#pragma once

#include <cstdint>
#include <span>

#include "graph/ops/window.h"

namespace nnmux {

// The terms of one line of a Col2Im whose last axis has stride 1.
struct ShiftedRows {
  // How far past a line's end the loads may reach, in floats: four of the widest vectors.
  static constexpr int64_t kOverreach = 64;

  const WindowAxis& axis;
  // The row for tap `k` along the axis lies `k * tap_step` after each of these.
  std::span<const float* const> first_rows;
  int64_t tap_step;
};

// Writes places [begin, end) of `sums`. It loads as if every row had a term for each place up to
// end + kOverreach, and discards what the row lacks, so all of that must be readable.
using ShiftedRowSum = void (*)(const ShiftedRows& rows, int64_t begin, int64_t end, float* sums);
ShiftedRowSum ChooseShiftedRowSum();

}  // namespace nnmux
