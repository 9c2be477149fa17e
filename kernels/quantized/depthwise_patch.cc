#include "kernels/quantized/depthwise_patch.h"

#include <algorithm>
#include <cstring>

#include "base/checked.h"

namespace nnmux::quantized {
namespace {

constexpr int64_t kSlack = kAlignment;

}  // namespace

size_t PatchRows::LocalBytes(const Image& image, int64_t pixels) {
  const int64_t bytes = std::min(Reach(image.x, pixels) * image.channels, image.row_bytes());
  // One of padding, two shared at either side, and those within the slack of the tensor's ends.
  const int64_t at_each_end = kSlack / std::max<int64_t>(image.row_bytes(), 1) + 2;
  const int64_t rows = std::min(5 + 2 * at_each_end, kMostRows);
  return rows * RoundUp(bytes, kSlack) + 2 * kSlack;
}

PatchRows::PatchRows(const DepthwiseLayer& layer, const Patch& patch, const uint8_t* input,
                     uint8_t* memory) {
  const auto& [batch, y, x, channels] = layer.image;
  const int64_t pitch = layer.image.row_bytes();
  const int64_t left = (patch.first_pixel * x.stride - x.pad_begin) * channels;
  first = std::clamp<int64_t>(left, 0, pitch);
  bytes = std::clamp(left + Reach(x, patch.pixels) * channels, first, pitch) - first;
  const int64_t last_offset = layer.image.input_bytes() - kSlack - bytes;
  const int64_t count = Reach(y, patch.rows);
  const int64_t overlap = y.kernel - y.stride;
  const int64_t top = patch.first_row * y.stride - y.pad_begin;

  uint8_t* next = memory + kSlack;
  const auto reserve = [&] { return std::exchange(next, next + RoundUp(bytes, kSlack)); };
  const void* padding = nullptr;
  for (int64_t index = 0; index < count; ++index) {
    const int64_t row = top + index;
    const int64_t offset = (patch.image * y.input + row) * pitch + first;
    // Some processors move a line to the core that reads it. Fetching those back one by one made
    // small layers on two threads take twice as long as on one; a copy takes them all at once.
    const bool shared =
        (patch.shares_top && index < overlap) || (patch.shares_bottom && index >= count - overlap);
    if (row < 0 || row >= y.input || bytes == 0) {
      if (padding == nullptr) {
        padding = std::memset(reserve(), layer.input.zero ^ layer.input.flip, bytes);
      }
      starts[index] = static_cast<const uint8_t*>(padding);
    } else if (shared || offset < kSlack || offset > last_offset) {
      starts[index] = static_cast<const uint8_t*>(std::memcpy(reserve(), input + offset, bytes));
    } else {
      starts[index] = input + offset;
    }
  }
  starts[count] = starts[count - 1];
}

}  // namespace nnmux::quantized
