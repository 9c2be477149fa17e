// GridSample, in plain C++.
#include <algorithm>
#include <array>
#include <cmath>

#include "graph/ops/sampling.h"
#include "kernels/spatial/resize_taps.h"
#include "kernels/spatial/spatial.h"

namespace nnmux {
namespace {

using Filter = GridSampleOptions::Filter;
using Padding = GridSampleOptions::Padding;

// The pixel that stands for `position`, or -1 for a zero.
int64_t PaddedPixel(const GridSampleOptions& options, double position, int64_t extent) {
  const auto last = static_cast<double>(extent - 1);
  if (options.padding == Padding::kBorder) position = std::min(std::max(position, 0.0), last);
  if (options.padding == Padding::kReflection) {
    // The mirrors stand on the outermost pixels, or half a pixel further out.
    const double margin = options.align_corners && extent > 1 ? 0 : 0.5;
    position = std::abs(std::remainder(position + margin, 2 * (last + 2 * margin))) - margin;
  }
  return position >= 0 && position <= last ? static_cast<int64_t>(position) : -1;
}

// The pixels that one coordinate draws on, along one axis.
struct AxisTaps {
  int count = 1;
  std::array<int64_t, 4> positions = {};
  std::array<float, 4> weights = {1};
};

AxisTaps TapsAt(const GridSampleOptions& options, float normalized, int64_t extent) {
  const auto size = static_cast<float>(extent);
  const double center =
      options.align_corners ? (normalized + 1) / 2 * (size - 1) : ((normalized + 1) * size - 1) / 2;
  const int width = options.filter == Filter::kNearest  ? 1
                    : options.filter == Filter::kLinear ? 2
                                                        : 4;
  const double first = width == 1 ? std::nearbyint(center) : std::floor(center);
  const double fraction = std::isfinite(center) ? center - first : 0;
  AxisTaps taps{.count = 0};
  for (int tap = 0; tap < width; ++tap) {
    const int offset = tap - (width - 1) / 2;
    const int64_t position = PaddedPixel(options, first + offset, extent);
    if (position < 0) continue;
    const double distance = std::abs(offset - fraction);
    taps.positions[taps.count] = position;
    taps.weights[taps.count++] = static_cast<float>(width == 1   ? 1
                                                    : width == 2 ? 1 - distance
                                                                 : CubicWeight(distance, -0.75));
  }
  return taps;
}

// By axis from the innermost, as the grid's coordinates are.
using Extents = std::array<int64_t, GridSampleOptions::kMostAxes>;
using Taps = std::array<AxisTaps, GridSampleOptions::kMostAxes>;

float Sample(const float* plane, const Extents& extents, const Taps& taps) {
  const auto& [x, y, z] = taps;
  float sum = 0;
  for (int k = 0; k < z.count; ++k) {
    for (int j = 0; j < y.count; ++j) {
      const float* row = plane + (z.positions[k] * extents[1] + y.positions[j]) * extents[0];
      const float weight = z.weights[k] * y.weights[j];
      for (int i = 0; i < x.count; ++i) sum += weight * x.weights[i] * row[x.positions[i]];
    }
  }
  return sum;
}

absl::StatusOr<Work> ResizeGridSample(const Node& node, const Environment& environment) {
  NNMUX_ASSIGN_OR_RETURN(const GridSampleOptions options, ReadGridSampleOptions(node.attributes));
  const Shape& shape = node.input_shape(0);
  const int64_t axes = std::ssize(shape) - 2;
  const int64_t channels = shape[1];
  const int64_t pixels = ElementCount(std::span(shape).subspan(2));
  const int64_t points = ElementCount(std::span(node.output_shape()).subspan(2));
  if (pixels == 0) return Invalid("input 'X' is ", ToString(shape), ", expected some pixels");
  Extents extents = {1, 1, 1};
  std::reverse_copy(shape.begin() + 2, shape.end(), extents.begin());

  // Units are [N, points, C], so that a point's taps are found once for all its channels.
  const double taps_each = std::pow(options.filter == Filter::kCubic ? 4 : 2, axes);
  Work work = Work::Streaming(environment.ParallelFor(
      node.output()->count(), 2 * taps_each + 50.0 / static_cast<double>(channels),
      [=](const Task& task, int64_t begin, int64_t end) {
        for (int64_t point = begin / channels; begin < end; ++point) {
          Taps taps;
          for (int64_t axis = 0; axis < axes; ++axis) {
            taps[axis] = TapsAt(options, task.input<float>(1)[point * axes + axis], extents[axis]);
          }
          const int64_t stop = std::min(end, (point + 1) * channels);
          float* output = task.output<float>() + point % points;
          for (int64_t plane = point / points * channels + begin % channels; begin < stop;
               ++begin, ++plane) {
            output[plane * points] = Sample(task.input<float>(0) + plane * pixels, extents, taps);
          }
        }
      }));
  work.plain_inputs = {0};
  return work;
}

absl::Status CheckGrid(const Node& node) {
  if (node.input(1)->type == ElementType::kFloat32) return absl::OkStatus();
  return Unsupported("input 'grid' is ", Name(node.input(1)->type), ", expected float32");
}

}  // namespace

void AddGridSampleKernels(Registry& registry) {
  registry.Add({.op = "GridSample",
                .types = {ElementType::kFloat32},
                .check = CheckGrid,
                .resize = ResizeGridSample});
}

}  // namespace nnmux
