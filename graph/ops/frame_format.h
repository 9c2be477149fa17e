// How the samples of each pixel format lie in memory.
#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

#include "base/checked.h"

namespace nnmux {

// The numbers of these two are the protocol's.
enum class PixelFormat { kNv12 = 1, kNv21, kI420, kYuyv, kUyvy, kRgb, kBgr, kRgba, kBgra, kGrey };
enum class ColorMatrix { kBt601, kBt709, kBt2020 };

// Y, U and V, or R, G, B and alpha, or grey alone.
inline constexpr int kMostComponents = 4;
inline constexpr int kAlphaComponent = 3;
inline constexpr int kMostPlanes = 3;

// One component's bytes in the rows of a plane.
struct SampleLayout {
  int64_t ByteOf(int64_t column) const { return offset + (column >> column_shift) * step; }

  int component;
  int offset;
  int step;
  int column_shift = 0;  // 1 where two columns share a sample.
};

struct PlaneLayout {
  // Without padding. An odd width or height is rounded up to whole samples.
  int64_t RowBytes(int64_t width) const {
    return DivideRoundingUp(width, 1 << samples.back().column_shift) * samples.back().step;
  }
  int64_t Rows(int64_t height) const { return DivideRoundingUp(height, 1 << row_shift); }

  std::vector<SampleLayout> samples;  // In the order of their components.
  int row_shift = 0;                  // 1 where two rows share a sample.
};

struct FormatLayout {
  std::string_view name;
  bool is_yuv;
  std::vector<PlaneLayout> planes;
};

// Null for a number that names no format.
const FormatLayout* FindLayout(PixelFormat format);

}  // namespace nnmux
