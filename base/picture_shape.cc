#include "base/picture_shape.h"

namespace nnmux {
namespace {

// How much an extent looks like a count of channels.
int Likeness(int64_t extent) {
  if (extent == 3) return 3;
  if (extent == 1) return 2;
  return extent == 4 || extent < 0 ? 1 : 0;
}

}  // namespace

std::optional<PictureShape> PictureShape::Find(const std::optional<Shape>& declared,
                                               std::optional<bool> channels_last) {
  Shape shape =
      declared.value_or(channels_last == true ? Shape{1, -1, -1, 3} : Shape{1, 3, -1, -1});
  const size_t rank = shape.size();
  if (rank < 3 || rank > 4) return std::nullopt;
  if (rank == 4 && shape[0] < 0) shape[0] = 1;
  if (rank == 4 && shape[0] != 1) return std::nullopt;

  const bool last = channels_last.value_or(Likeness(shape[rank - 1]) > Likeness(shape[rank - 3]));
  int64_t& channels = shape[last ? rank - 1 : rank - 3];
  if (Likeness(channels) == 0) return std::nullopt;
  // An open first axis of three is more often a batch of grey pictures.
  if (channels < 0) channels = rank == 4 ? 3 : 1;
  return PictureShape{std::move(shape), last};
}

void PictureShape::Close(int64_t open_height, int64_t open_width) {
  if (height() < 0) shape[height_axis()] = open_height;
  if (width() < 0) shape[height_axis() + 1] = open_width;
}

}  // namespace nnmux
