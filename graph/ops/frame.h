// The operator that turns a camera's or a decoder's frame into a model's input.
#pragma once

#include <array>
#include <string_view>
#include <vector>

#include "base/picture_shape.h"
#include "graph/builder.h"
#include "graph/ops/frame_format.h"

namespace nnmux {

// Of frames and of the pictures made from them. It is also JPEG's limit.
inline constexpr int64_t kLongestFrameSide = 65535;

struct Rectangle {
  bool operator==(const Rectangle&) const = default;

  int64_t x = 0;
  int64_t y = 0;
  int64_t width = 0;
  int64_t height = 0;
};

// `source` is resized to `target` bilinearly, with pixel centres at halves; pixels that share a
// chroma sample all have its value. The result becomes RGB from 0 to 255, or BGR, grey or either
// with alpha, and is stored as pixel * gain + bias, rounded and saturated for integers.
struct FrameConversion {
  struct Plane {
    bool operator==(const Plane&) const = default;

    int64_t input = 0;  // Each input is a vector of bytes.
    int64_t offset = 0;
    int64_t stride = 0;
  };
  using PerChannel = std::array<float, kMostComponents>;

  bool operator==(const FrameConversion&) const = default;

  // Of a kFrame node.
  static FrameConversion Of(const Node& node);

  // Whether the fields agree with each other, which the other methods need.
  absl::Status Check() const;
  const FormatLayout& layout() const { return *FindLayout(format); }
  // Up to the last sample of the planes that lie there. Saturates.
  int64_t InputBytes(int64_t input) const;

  PixelFormat format = {};
  int64_t width = 0;
  int64_t height = 0;
  std::vector<Plane> planes;
  ColorMatrix matrix = ColorMatrix::kBt601;
  bool full_range = false;

  Rectangle source;
  Rectangle target;  // The pixels around it are `pad`.

  ElementType type = ElementType::kFloat32;
  PictureShape picture;
  bool bgr = false;
  PerChannel gain = {1, 1, 1, 1};
  PerChannel bias = {};
  PerChannel pad = {};
};

// Its output is float32, uint8 or int8.
inline constexpr std::string_view kFrame = "nnmux::Frame";
// Follows it with a cast for other types.
Value* AddFrame(Builder& builder, Values inputs, const FrameConversion& conversion);

}  // namespace nnmux
