// GridSample, in plain C++.
#include <algorithm>
#include <array>
#include <cmath>

#include "base/checked.h"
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

// The pixels that some neighbouring points draw on, which serve for each channel in turn.
class Footprints {
 public:
  // Their outputs fill a few cache lines, and even 3-D cubic taps fit the first-level cache.
  static constexpr int64_t kMostPoints = 32;

  void Add(const Extents& extents, const Taps& taps) {
    const auto& [x, y, z] = taps;
    counts_[points_++] = x.count * y.count * z.count;
    for (int k = 0; k < z.count; ++k) {
      for (int j = 0; j < y.count; ++j) {
        const int64_t row = (z.positions[k] * extents[1] + y.positions[j]) * extents[0];
        for (int i = 0; i < x.count; ++i) {
          terms_[term_count_++] = {static_cast<uint32_t>(row + x.positions[i]),
                                   z.weights[k] * y.weights[j] * x.weights[i]};
        }
      }
    }
  }

  // Samples kPlanes planes at once, which share the loads of the terms.
  template <int kPlanes>
  void Sample(const float* planes, int64_t pixels, float* outputs, int64_t points) const {
    const Term* term = terms_;
    for (int point = 0; point < points_; ++point) {
      float sums[kPlanes] = {};
      const auto add = [&](int count) {
#pragma GCC unroll 4
        for (int tap = 0; tap < count; ++tap, ++term) {
#pragma GCC unroll 4
          for (int i = 0; i < kPlanes; ++i)
            sums[i] += term->weight * planes[i * pixels + term->pixel];
        }
      };
      counts_[point] == 4 ? add(4) : add(counts_[point]);  // Bilinear, away from the edges.
#pragma GCC unroll 4
      for (int i = 0; i < kPlanes; ++i) outputs[i * points + point] = sums[i];
    }
  }

 private:
  struct Term {
    uint32_t pixel;  // No tensor has an index past 32 bits.
    float weight;
  };

  int points_ = 0;
  int term_count_ = 0;
  int counts_[kMostPoints];
  Term terms_[kMostPoints * 4 * 4 * 4];
};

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

  // Units are [N, groups of points, C], so that a group's taps are found once for its channels.
  const int64_t group_size = std::min(points, Footprints::kMostPoints);
  const int64_t groups = DivideRoundingUp(points, group_size);
  const double taps_each = std::pow(options.filter == Filter::kCubic ? 4 : 2, axes);
  Work work = Work::Streaming(environment.ParallelFor(
      shape[0] * groups * channels,
      static_cast<double>(group_size) * (taps_each + 50.0 / static_cast<double>(channels)),
      [=](const Task& task, int64_t begin, int64_t end) {
        for (int64_t group = begin / channels; begin < end; ++group) {
          const int64_t image = group / groups;
          const int64_t first = group % groups * group_size;
          Footprints footprints;
          for (int64_t point = first; point < std::min(first + group_size, points); ++point) {
            const float* place = task.input<float>(1) + (image * points + point) * axes;
            Taps taps;
            for (int64_t axis = 0; axis < axes; ++axis) {
              taps[axis] = TapsAt(options, place[axis], extents[axis]);
            }
            footprints.Add(extents, taps);
          }
          const int64_t stop = std::min(end, (group + 1) * channels);
          for (int64_t plane = image * channels + begin % channels; begin < stop;) {
            const int64_t planes = stop - begin >= 4 ? 4 : 1;
            const auto sample = planes == 4 ? &Footprints::Sample<4> : &Footprints::Sample<1>;
            (footprints.*sample)(task.input<float>(0) + plane * pixels, pixels,
                                 task.output<float>() + plane * points + first, points);
            begin += planes;
            plane += planes;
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
