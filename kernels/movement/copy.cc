#include "kernels/movement/copy.h"

#include <cmath>

#include "base/checked.h"
#include "graph/growth.h"
#include "kernels/movement/copy_plane.h"
#include "kernels/movement/movement.h"

namespace nnmux {
namespace {

// A part of a region, ready to run. Offsets and strides are in bytes.
struct Piece {
  CopyRegion loops;  // Those around the plane.
  CopyPlane plane;
  PlaneCopier copier = nullptr;
  double nanoseconds = 0;
  double position = 0;  // Of its middle in its output, from 0 to 1.
};

bool IsContiguous(const CopyAxis& axis, int64_t cell) {
  return axis.from == cell && axis.to == cell;
}

// From the first element that a region writes to just past its last.
int64_t OutputSpan(const CopyRegion& region) {
  int64_t span = 1;
  for (const CopyAxis& axis : region.axes) span += (axis.extent - 1) * axis.to;
  return span;
}

double Nanoseconds(const CopyRegion& region, int64_t element_size) {
  constexpr double kPerRow = 1;
  constexpr double kPerLoneElement = 0.3;  // Between a vector transposition and a scalar loop.
  const auto count = static_cast<double>(region.count());
  const double bytes = count * static_cast<double>(element_size) * kCopyNanosecondsPerByte;
  if (region.axes.empty()) return kPerRow;
  const CopyAxis& row = region.axes.back();
  const bool streams = row.to == 1 && (row.from == 0 || row.from == 1);
  return bytes + count * (streams ? kPerRow / static_cast<double>(row.extent) : kPerLoneElement);
}

CopyAxis TakeAxis(std::vector<CopyAxis>& axes, size_t index) {
  if (index >= axes.size()) return {};
  const CopyAxis axis = axes[index];
  axes.erase(axes.begin() + static_cast<ptrdiff_t>(index));
  return axis;
}

// Which of `axes` makes the best plane with `inner`.
size_t ChooseOuterAxis(const std::vector<CopyAxis>& axes, const CopyAxis& inner, int64_t cell) {
  // Cells this long use their cache lines well in any order.
  constexpr int64_t kLongCell = 32;
  // Fewer cells than this do not repay the call to a copier.
  constexpr int64_t kSmallPlane = 16;
  for (size_t index = 0; index < axes.size() && cell < kLongCell && inner.from != 0; ++index) {
    if (axes[index].from == cell) return index;  // A transposition.
  }
  const size_t last = axes.size() - 1;
  const bool is_small = axes.size() >= 2 && axes[last].extent * inner.extent < kSmallPlane;
  return is_small && axes[last - 1].extent > axes[last].extent ? last - 1 : last;
}

Piece MakePiece(CopyRegion region, int64_t element_size, int64_t output_count) {
  region.Simplify();
  Piece piece;
  piece.nanoseconds = Nanoseconds(region, element_size);
  piece.position = static_cast<double>(2 * region.to + OutputSpan(region)) /
                   static_cast<double>(2 * output_count);
  region.from *= element_size;
  region.to *= element_size;
  std::vector<CopyAxis>& axes = region.axes;
  for (CopyAxis& axis : axes)
    axis = {axis.extent, axis.from * element_size, axis.to * element_size};

  CopyPlane& plane = piece.plane;
  plane.cell = element_size;
  if (!axes.empty() && IsContiguous(axes.back(), element_size)) {
    plane.cell *= TakeAxis(axes, axes.size() - 1).extent;
  }
  plane.inner = TakeAxis(axes, axes.size() - 1);
  plane.outer = TakeAxis(axes, ChooseOuterAxis(axes, plane.inner, plane.cell));
  piece.copier = ChoosePlaneCopier(plane);
  piece.loops = std::move(region);
  return piece;
}

// Cuts `region` into about `wanted` parts, along the outermost axes from `first_axis` on. If these
// would differ much in size and `may_refine`, it cuts several times as many.
void Cut(const CopyRegion& region, size_t first_axis, int64_t wanted, bool may_refine,
         CopyRegions& parts) {
  // Along an axis where either side is contiguous, parts stay whole vectors and cache lines.
  constexpr int64_t kContiguousGrain = 16;
  // With this many grains to a part, it matters little that parts differ by one.
  constexpr int64_t kEvenEnough = 4;
  if (wanted <= 1 || first_axis == region.axes.size()) return parts.push_back(region);
  const CopyAxis axis = region.axes[first_axis];
  if (first_axis + 2 == region.axes.size() && axis.from == 1 && region.axes.back().to == 1 &&
      region.axes.back().extent >= wanted * axis.extent) {
    // A transposition of many short input rows. Each part would otherwise fetch a little of all.
    return Cut(region, first_axis + 1, wanted, may_refine, parts);
  }
  const int64_t grain = axis.from == 1 || axis.to == 1 ? kContiguousGrain : 1;
  const int64_t grains = std::max<int64_t>(axis.extent / grain, 1);
  if (may_refine && grains > wanted && grains % wanted != 0 && grains < kEvenEnough * wanted) {
    wanted *= kEvenEnough;
    may_refine = false;
  }
  const TaskSplit split{grains, std::min(grains, wanted)};
  for (int64_t index = 0; index < split.tasks; ++index) {
    const int64_t begin = split.begin(index) * grain;
    const int64_t end = index + 1 == split.tasks ? axis.extent : split.end(index) * grain;
    CopyRegion part = region;
    part.from += begin * axis.from;
    part.to += begin * axis.to;
    part.axes[first_axis].extent = end - begin;
    Cut(part, first_axis + 1, DivideRoundingUp(wanted, split.tasks), may_refine, parts);
  }
}

void RunLoops(const Piece& piece, size_t depth, const std::byte* from, std::byte* to) {
  if (depth == piece.loops.axes.size()) return piece.copier(piece.plane, from, to);
  const CopyAxis axis = piece.loops.axes[depth];
  for (int64_t i = 0; i < axis.extent; ++i) {
    RunLoops(piece, depth + 1, from + i * axis.from, to + i * axis.to);
  }
}

absl::StatusOr<Work> ResizeCopy(const Node& node, const Environment& environment) {
  return Work::Streaming(CopyStep(node, *RegionsOf(node), environment));
}

}  // namespace

// A region is cut once for each task whose stretch of the output it crosses, so that a Concat of
// channels gives a task the same rows of every input. The pieces are then dealt out in order.
Step CopyStep(const Node& node, const CopyRegions& regions, const Environment& environment) {
  // Bounds the number of pieces when very many regions interleave.
  constexpr double kMostPiecesPerTask = 16;
  const auto element_size = static_cast<int64_t>(SizeOf(node.output()->type));
  double total = 0;
  for (const CopyRegion& region : regions) total += Nanoseconds(region, element_size);
  const auto tasks = static_cast<double>(environment.TaskCount(total));

  std::vector<Piece> pieces;
  for (const CopyRegion& region : regions) {
    const int64_t count = node.outputs[region.output]->count();
    const double crossed = static_cast<double>(OutputSpan(region)) / static_cast<double>(count);
    const double cost = Nanoseconds(region, element_size) / total;
    const double share = std::clamp(crossed, cost, cost * kMostPiecesPerTask);
    CopyRegions parts;
    Cut(region, 0, static_cast<int64_t>(std::ceil(share * tasks)), /*may_refine=*/true, parts);
    for (CopyRegion& part : parts)
      pieces.push_back(MakePiece(std::move(part), element_size, count));
  }
  std::sort(pieces.begin(), pieces.end(),
            [](const Piece& a, const Piece& b) { return a.position < b.position; });

  total = 0;
  for (const Piece& piece : pieces) total += piece.nanoseconds;
  std::vector<size_t> ends;
  double dealt = 0;
  int64_t current = -1;
  for (size_t index = 0; index < pieces.size(); ++index) {
    const auto task = static_cast<int64_t>((dealt + pieces[index].nanoseconds / 2) / total * tasks);
    if (std::exchange(current, task) != task) ends.emplace_back();
    ends.back() = index + 1;
    dealt += pieces[index].nanoseconds;
  }
  if (ends.empty()) ends.push_back(0);
  GrowthLimit::Count(pieces.size() * sizeof(Piece));
  const int64_t task_count = std::ssize(ends);
  return {task_count, [pieces = std::move(pieces), ends = std::move(ends)](const Task& task) {
            for (size_t at = task.index == 0 ? 0 : ends[task.index - 1]; at < ends[task.index];
                 ++at) {
              const CopyRegion& loops = pieces[at].loops;
              RunLoops(pieces[at], 0, task.input<std::byte>(loops.input) + loops.from,
                       task.output<std::byte>(loops.output) + loops.to);
            }
          }};
}

void AddCopyKernels(Registry& registry) {
  for (const std::string_view op : StridedCopyOperators()) {
    registry.Add({.op = std::string(op), .resize = ResizeCopy});
  }
}

}  // namespace nnmux
