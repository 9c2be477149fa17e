#include "backends/ops/udo/d32.h"

#include "base/checked.h"

namespace nnmux::ops::udo {

Paddings Paddings::Usual(const Extents& extents) {
  return {.top = 4,
          .bottom = 4,
          .left = 4,
          .right = RoundUp(extents.width, kWidthMultiple) - extents.width,
          .back = RoundUp(extents.depth, kSliceDepth) - extents.depth};
}

Extents Padded(const Extents& extents, const Paddings& paddings) {
  return {extents.batch, paddings.top + extents.height + paddings.bottom,
          paddings.left + extents.width + paddings.right,
          paddings.front + extents.depth + paddings.back};
}

bool IsValidD32(const Extents& extents, const Paddings& paddings) {
  const Extents total = Padded(extents, paddings);
  return total.width % kWidthMultiple == 0 && total.depth % kSliceDepth == 0;
}

int64_t Count(const Extents& extents) {
  return SaturatingMultiply(SaturatingMultiply(extents.batch, extents.height),
                            SaturatingMultiply(extents.width, extents.depth));
}

}  // namespace nnmux::ops::udo
