// Where a picture's axes lie in a model's input.
#pragma once

#include <optional>

#include "base/shape.h"

namespace nnmux {

struct PictureShape {
  bool operator==(const PictureShape&) const = default;

  // `declared` is [1,C,H,W] or [1,H,W,C], with or without the 1, and negative where it is open.
  // Nothing stands for an unknown rank. Unless `channels_last` is given, the axis of 3, 1 or 4 is
  // taken for the channels. Gives nothing if no picture fits.
  static std::optional<PictureShape> Find(const std::optional<Shape>& declared,
                                          std::optional<bool> channels_last = std::nullopt);

  // The height and width that were open become these.
  void Close(int64_t open_height, int64_t open_width);

  int64_t channels() const { return shape[shape.size() - (channels_last ? 1 : 3)]; }
  int64_t height() const { return shape[height_axis()]; }
  int64_t width() const { return shape[height_axis() + 1]; }
  size_t height_axis() const { return shape.size() - (channels_last ? 3 : 2); }

  Shape shape;
  bool channels_last = false;
};

// What Find() takes, for messages.
inline constexpr char kPictureShapes[] =
    "numbers in shape [1,C,H,W] or [1,H,W,C], with 1, 3 or 4 channels";

}  // namespace nnmux
