// nnmux_frame and nnmux_mapping as values that can be kept and compared.
#pragma once

#include <array>
#include <vector>

#include "nnmux/nnmux.h"

namespace nnmux::client {

// The daemon checks it.
struct FrameSpec {
  struct Crop {
    bool operator==(const Crop&) const = default;

    uint32_t x;
    uint32_t y;
    uint32_t width;
    uint32_t height;
  };

  bool operator==(const FrameSpec&) const = default;

  nnmux_format format;
  uint32_t width;
  uint32_t height;
  uint32_t rows;
  nnmux_matrix matrix;
  nnmux_range range;
  Crop crop;
  nnmux_fit fit;
  nnmux_layout layout;
  bool bgr;
  std::array<size_t, NNMUX_MAX_PLANES> offsets;
  std::array<size_t, NNMUX_MAX_PLANES> strides;
  std::vector<float> mean;
  std::vector<float> scale;
  std::vector<float> pad;
};

struct FrameMapping {
  bool operator==(const FrameMapping&) const = default;

  size_t input;  // Its position in the list that was given.
  uint32_t width;
  uint32_t height;
  double scale_x;
  double scale_y;
  double offset_x;
  double offset_y;
};

}  // namespace nnmux::client
