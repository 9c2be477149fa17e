// Where the elements of a tensor lie in the forms that UDOs take: plain NHWC, and HexNN's D32.
#pragma once

#include <cstdint>
#include <optional>

namespace nnmux::ops::udo {

struct Extents {
  bool operator==(const Extents&) const = default;

  int64_t batch = 1, height = 1, width = 1, depth = 1;
};

struct Paddings {
  // HexNN's own: 4 rows above and below, 4 columns to the left, and the least that fits elsewhere.
  static Paddings Usual(const Extents& extents);

  int64_t top = 0, bottom = 0, left = 0, right = 0, front = 0, back = 0;
};

// D32 cuts the depth into slices. A row holds one slice of all its pixels, and then the next.
inline constexpr int64_t kSliceDepth = 32;
inline constexpr int64_t kWidthMultiple = 4;

Extents Padded(const Extents& extents, const Paddings& paddings);
bool IsValidD32(const Extents& extents, const Paddings& paddings);
// It saturates.
int64_t Count(const Extents& extents);

// Calls `visit(in the model, in the plugin)` with the two indices of each element. The model's
// tensor is dense: NCHW if `channels_first`, else NHWC. The plugin's is D32 if it has paddings.
template <typename Visit>
void ForEachElement(const Extents& extents, bool channels_first, const std::optional<Paddings>& d32,
                    Visit visit) {
  const Paddings pads = d32.value_or(Paddings{});
  const Extents total = Padded(extents, pads);
  const int64_t pixels = extents.height * extents.width;
  const int64_t channel_step = channels_first ? pixels : 1;
  const int64_t pixel_step = channels_first ? 1 : extents.depth;
  const int64_t slice_step = total.width * kSliceDepth;
  for (int64_t b = 0; b < extents.batch; ++b) {
    for (int64_t h = 0; h < extents.height; ++h) {
      const int64_t row = (b * total.height + h + pads.top) * total.width * total.depth;
      for (int64_t w = 0; w < extents.width; ++w) {
        const int64_t model = b * pixels * extents.depth + (h * extents.width + w) * pixel_step;
        const int64_t plugin = row + (w + pads.left) * (d32 ? kSliceDepth : extents.depth);
        for (int64_t d = 0; d < extents.depth; ++d) {
          const int64_t deep = d + pads.front;
          visit(model + d * channel_step,
                plugin + (d32 ? deep / kSliceDepth * slice_step + deep % kSliceDepth : d));
        }
      }
    }
  }
}

}  // namespace nnmux::ops::udo
