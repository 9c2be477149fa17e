// The writer's strides turn a place in the tensor between the two copies into a mixed-radix number,
// and its source is linear in the digits. So if each of the reader's loops moves one digit, and no
// digit ever carries, the source is linear in the reader's indices too.
#include "backends/cpu/rules/movement_compose.h"

#include <algorithm>
#include <limits>

#include "base/checked.h"

namespace nnmux {
namespace {

struct Digit {
  CopyAxis written;  // Its `to` is the digit's weight.
  int64_t radix;
  int64_t first_written;
  int64_t first_read;
  std::vector<CopyAxis> loops;  // The reader's; `from` counts in this digit and is positive.
};

// Most significant first. Empty if the writer's places are not a box of digits.
std::vector<Digit> DigitsOf(const CopyRegion& writer, int64_t first_read) {
  std::vector<CopyAxis> axes = writer.axes;
  if (axes.empty() || axes.back().to != 1) axes.push_back({1, 0, 1});
  std::vector<Digit> digits;
  for (const CopyAxis& axis : axes) {
    int64_t radix = std::numeric_limits<int64_t>::max();
    if (!digits.empty()) {
      if (digits.back().written.to % axis.to != 0) return {};
      radix = digits.back().written.to / axis.to;
    }
    digits.push_back({axis, radix, writer.to / axis.to % radix, first_read / axis.to % radix, {}});
    if (digits.back().first_written + axis.extent > radix) return {};
  }
  return digits;
}

// Hands `loop` to the digit that it moves, or splits it between several.
bool AssignLoop(CopyAxis loop, std::vector<Digit>& digits) {
  for (auto digit = digits.rbegin();; ++digit) {
    if (loop.from % digit->written.to != 0) return false;
    const int64_t step = loop.from / digit->written.to;
    if (step >= digit->radix) continue;
    if ((loop.extent - 1) * step < digit->radix) {
      digit->loops.push_back({loop.extent, step, loop.to});
      return true;
    }
    const int64_t lap = digit->radix / step;
    if (digit->radix % step != 0 || loop.extent % lap != 0) return false;
    digit->loops.push_back({lap, step, loop.to});
    loop = {loop.extent / lap, loop.from * lap, loop.to * lap};
  }
}

// How far a digit's loops move it.
int64_t Reach(const Digit& digit) {
  int64_t reach = 0;
  for (const CopyAxis& loop : digit.loops) reach += (loop.extent - 1) * loop.from;
  return reach;
}

enum class Overlap { kNone, kBox, kRagged };

// Narrows the digit's longest-striding loop to the places that the writer writes.
Overlap Clip(Digit& digit, int64_t& to) {
  if (digit.loops.empty()) digit.loops.push_back({1, 1, 1});
  CopyAxis& loop = *std::max_element(digit.loops.begin(), digit.loops.end(),
                                     [](const auto& a, const auto& b) { return a.from < b.from; });
  const int64_t others = Reach(digit) - (loop.extent - 1) * loop.from;
  // The first turn of the loop that starts at `place` or later.
  const auto turn_at = [&](int64_t place) {
    const int64_t distance = std::max<int64_t>(place - digit.first_read, 0);
    return std::min(DivideRoundingUp(distance, loop.from), loop.extent);
  };
  const int64_t low = digit.first_written;
  const int64_t high = low + digit.written.extent;
  const int64_t begin = turn_at(low - others);
  const int64_t end = turn_at(high);
  if (begin >= end) return Overlap::kNone;
  if (begin != turn_at(low) || end != turn_at(high - others)) return Overlap::kRagged;
  digit.first_read += begin * loop.from;
  to += begin * loop.to;
  loop.extent = end - begin;
  return Overlap::kBox;
}

// Runs the loops whose stride on `side` is negative in the other direction.
void MakeAscending(CopyRegion& region, int64_t CopyAxis::*side) {
  for (CopyAxis& axis : region.axes) {
    if (axis.*side >= 0) continue;
    region.from += (axis.extent - 1) * axis.from;
    region.to += (axis.extent - 1) * axis.to;
    axis = {axis.extent, -axis.from, -axis.to};
  }
}

}  // namespace

bool ComposeRegions(const CopyRegion& writer, const CopyRegion& reader, CopyRegions& composed) {
  CopyRegion ascending = reader;
  MakeAscending(ascending, &CopyAxis::from);
  std::vector<Digit> digits = DigitsOf(writer, ascending.from);
  if (digits.empty()) return false;
  CopyRegion result{
      .input = writer.input, .output = reader.output, .from = writer.from, .to = ascending.to};
  for (const CopyAxis& loop : ascending.axes) {
    if (loop.from == 0) {
      result.axes.push_back(loop);
    } else if (!AssignLoop(loop, digits)) {
      return false;
    }
  }
  for (const Digit& digit : digits) {
    if (digit.first_read + Reach(digit) >= digit.radix) return false;
  }
  for (Digit& digit : digits) {
    const Overlap overlap = Clip(digit, result.to);
    if (overlap != Overlap::kBox) return overlap == Overlap::kNone;
    result.from += (digit.first_read - digit.first_written) * digit.written.from;
    for (const CopyAxis& loop : digit.loops) {
      result.axes.push_back({loop.extent, loop.from * digit.written.from, loop.to});
    }
  }
  MakeAscending(result, &CopyAxis::to);
  result.Simplify();
  composed.push_back(std::move(result));
  return true;
}

}  // namespace nnmux
