// From what a client says of a frame to the conversion that makes it a model's input.
#pragma once

#include <span>
#include <vector>

#include "graph/model.h"
#include "graph/ops/frame.h"

namespace nnmux {

// The protocol's Frame, with its numbers and defaults. Nothing in it has been checked.
struct FrameArgument {
  struct Plane {
    uint64_t offset = 0;
    uint64_t stride = 0;
    uint64_t buffer = 0;
  };
  enum class Fit { kStretch, kLetterbox, kLetterboxTopLeft, kCenterCrop };
  enum class Layout { kImplied, kNchw, kNhwc };
  enum class Range { kLimited, kFull };

  PixelFormat format = {};
  uint32_t width = 0;
  uint32_t height = 0;
  uint32_t rows = 0;
  std::vector<Plane> planes;
  ColorMatrix matrix = {};
  Range range = {};
  Rectangle crop;
  Fit fit = {};
  Layout layout = {};
  bool bgr = false;
  std::span<const float> mean;
  std::span<const float> scale;
  std::span<const float> pad;
};

struct CheckedFrame {
  // `shape` is the one that the client wants for the input, or empty for the port's.
  static absl::StatusOr<CheckedFrame> Of(const FrameArgument& frame, const Port& port,
                                         std::span<const int64_t> shape);

  FrameConversion conversion;
  // Where the conversion's inputs after the first begin.
  std::vector<FrameArgument::Plane> other_buffers;
};

}  // namespace nnmux
