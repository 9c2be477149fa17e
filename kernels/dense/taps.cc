#include "kernels/dense/taps.h"

#include "base/checked.h"
#include "graph/growth.h"

namespace nnmux {

absl::Status CountTapOffsets(int64_t offsets) {
  GrowthLimit::Count(offsets * sizeof(int32_t));
  return GrowthLimit::Check();
}

TapFinder::TapFinder(const ConvGeometry& conv, int64_t pixel_step, int64_t image_step) {
  const auto add = [&](const WindowAxis& axis, int64_t step) {
    const int64_t first = DivideRoundingUp(axis.pad_begin, axis.stride);
    const int64_t room = axis.input + axis.pad_begin - axis.span();
    const int64_t end = room < 0 ? 0 : std::min(room / axis.stride + 1, axis.output);
    axes_.insert(axes_.begin(), {axis, step, {std::min(first, end), end}});
  };
  int64_t step = pixel_step;
  for (auto axis = conv.window.rbegin(); axis != conv.window.rend(); step *= axis++->input) {
    // An axis of one pixel would only shorten the runs.
    const bool trivial =
        axis->input == 1 && axis->output == 1 && axis->kernel == 1 && axis->pad_begin == 0;
    if (!trivial) add(*axis, step);
  }
  add({.input = conv.batch, .output = conv.batch}, image_step);
}

TapFinder::Position TapFinder::PositionOf(int64_t pixel) const {
  Position position{};
  for (size_t axis = axes_.size(); axis-- > 0 && pixel > 0; pixel /= axes_[axis].output) {
    position[axis] = pixel % axes_[axis].output;
  }
  return position;
}

void TapFinder::NextLine(Position& position) const {
  position[last()] = 0;
  for (size_t axis = last(); axis-- > 0 && ++position[axis] == axes_[axis].output;) {
    position[axis] = 0;
  }
}

// Builds the offsets from the last axis to the first: each tap of an axis gets a moved copy of
// those so far. source(axis, tap) is its input coordinate.
template <typename Source>
void TapFinder::Expand(int32_t* offsets, const Source& source) const {
  int64_t count = 1;
  offsets[0] = 0;
  for (size_t index = axes_.size(); index-- > 0;) {
    const Axis& axis = axes_[index];
    for (int64_t tap = axis.kernel; tap-- > 0;) {
      const int64_t at = source(index, tap);
      // All bits are set in kPaddingTap, so an OR with it needs no branch.
      const int32_t outside = at >= 0 && at < axis.input ? 0 : kPaddingTap;
      const auto shift = static_cast<int32_t>(at * axis.step);
      int32_t* copy = offsets + tap * count;
      for (int64_t i = 0; i < count; ++i) {
        copy[i] = (offsets[i] + shift) | outside | (offsets[i] >> 31);
      }
    }
    count *= axis.kernel;
  }
}

void TapFinder::FindTaps(const Position& position, int32_t* offsets) const {
  Expand(offsets, [&](size_t index, int64_t tap) {
    const Axis& axis = axes_[index];
    return position[index] * axis.stride + tap * axis.dilation - axis.pad_begin;
  });
}

void TapFinder::FindTransposedTaps(const Position& position, int32_t* offsets) const {
  Expand(offsets, [&](size_t index, int64_t tap) {
    const Axis& axis = axes_[index];
    const int64_t scaled = position[index] + axis.pad_begin - tap * axis.dilation;
    return scaled % axis.stride == 0 ? scaled / axis.stride : -1;
  });
}

int64_t TapFinder::interior_pixels() const {
  int64_t pixels = 1;
  for (const Axis& axis : axes_) pixels *= axis.interior.size();
  return pixels;
}

Range TapFinder::InteriorOfRun(const Position& position, int64_t count) const {
  for (size_t axis = 0; axis < last(); ++axis) {
    const Range interior = axes_[axis].interior;
    if (position[axis] < interior.begin || position[axis] >= interior.end) return {};
  }
  const Range interior = axes_.back().interior;
  return {std::clamp<int64_t>(interior.begin - position[last()], 0, count),
          std::clamp<int64_t>(interior.end - position[last()], 0, count)};
}

int64_t TapFinder::Origin(const Position& position) const {
  int64_t offset = 0;
  for (size_t index = 0; index < axes_.size(); ++index) {
    const Axis& axis = axes_[index];
    offset += (position[index] * axis.stride - axis.pad_begin) * axis.step;
  }
  return offset;
}

std::vector<int32_t> TapFinder::InteriorTaps() const {
  int64_t taps = 1;
  for (const Axis& axis : axes_) taps *= axis.kernel;
  std::vector<int32_t> offsets(taps);
  Expand(offsets.data(), [&](size_t index, int64_t tap) { return tap * axes_[index].dilation; });
  return offsets;
}

}  // namespace nnmux
