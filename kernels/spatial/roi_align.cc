// RoiAlign, in plain C++.
#include <algorithm>
#include <cmath>
#include <limits>

#include "graph/ops/sampling.h"
#include "kernels/spatial/spatial.h"

namespace nnmux {
namespace {

// The two pixels around a sample, along one axis. Far outside the image, both weigh nothing.
struct Neighbours {
  Neighbours(float position, int64_t extent) {
    if (!(position >= -1 && position <= static_cast<float>(extent))) return;
    position = std::max(position, 0.0F);
    low = std::min(static_cast<int64_t>(position), extent - 1);
    high = std::min(low + 1, extent - 1);
    high_weight = high > low ? position - static_cast<float>(low) : 0;
    low_weight = 1 - high_weight;
  }

  int64_t low = 0;
  int64_t high = 0;
  float low_weight = 0;
  float high_weight = 0;
};

// One axis of a box, cut into bins.
struct Bins {
  Bins(const RoiAlignOptions& options, float from, float to, int64_t count) {
    const bool shifted = options.coordinates == RoiAlignOptions::Coordinates::kHalfPixel;
    const float shift = shifted ? 0.5F : 0;
    start = from * options.spatial_scale - shift;
    const float length = to * options.spatial_scale - shift - start;
    size = (shifted ? length : std::max(length, 1.0F)) / static_cast<float>(count);
    samples = options.sampling_ratio > 0 ? static_cast<float>(options.sampling_ratio)
                                         : std::max(std::ceil(size), 0.0F);
  }

  float Position(int64_t bin, int sample) const {
    return start + static_cast<float>(bin) * size +
           (static_cast<float>(sample) + 0.5F) * size / samples;
  }

  float start;
  float size;
  float samples;  // In each bin. Not yet checked, so it may be huge or NaN.
};

struct RoiAlign {
  // Max pooling takes the largest weighted pixel, not the largest sample, as ONNX's reference does.
  float Pool(const float* plane, const Bins& rows, const Bins& columns, int64_t bin) const {
    float sum = 0;
    float largest = -std::numeric_limits<float>::infinity();
    for (int j = 0; j < static_cast<int>(rows.samples); ++j) {
      const Neighbours y(rows.Position(bin / output_width, j), height);
      for (int i = 0; i < static_cast<int>(columns.samples); ++i) {
        const Neighbours x(columns.Position(bin % output_width, i), width);
        for (const float term : {y.low_weight * x.low_weight * plane[y.low * width + x.low],
                                 y.low_weight * x.high_weight * plane[y.low * width + x.high],
                                 y.high_weight * x.low_weight * plane[y.high * width + x.low],
                                 y.high_weight * x.high_weight * plane[y.high * width + x.high]}) {
          sum += term;
          largest = std::max(largest, term);
        }
      }
    }
    const float samples = rows.samples * columns.samples;
    if (samples == 0) return 0;
    return options.pooling == RoiAlignOptions::Pooling::kMax ? largest : sum / samples;
  }

  void operator()(const Task& task, int64_t begin, int64_t end) const {
    const int64_t bins = output_height * output_width;
    for (int64_t at = begin; at < end; ++at) {
      const int64_t box = at / bins / channels;
      const int64_t image = task.input<int64_t>(2)[box];
      if (image < 0 || image >= images) {
        return task.Fail(
            Invalid("input 'batch_indices' holds ", image, ", expected 0 to ", images - 1));
      }
      const float* corners = task.input<float>(1) + 4 * box;
      const Bins columns(options, corners[0], corners[2], output_width);
      const Bins rows(options, corners[1], corners[3], output_height);
      constexpr auto kMost = RoiAlignOptions::kMostSamples;
      if (!(rows.samples <= kMost && columns.samples <= kMost)) {
        return task.Fail(OverLimit("box ", box, " of input 'rois' needs ", rows.samples, " by ",
                                   columns.samples, " samples in a bin, expected at most ", kMost,
                                   " each way"));
      }
      const int64_t plane = image * channels + at / bins % channels;
      task.output<float>()[at] =
          Pool(task.input<float>(0) + plane * height * width, rows, columns, at % bins);
    }
  }

  RoiAlignOptions options;
  int64_t images;
  int64_t channels;
  int64_t height;
  int64_t width;
  int64_t output_height;
  int64_t output_width;
};

absl::StatusOr<Work> ResizeRoiAlign(const Node& node, const Environment& environment) {
  NNMUX_ASSIGN_OR_RETURN(const RoiAlignOptions options, ReadRoiAlignOptions(node.attributes));
  const Shape& image = node.input_shape(0);
  const Shape& output = node.output_shape();
  if (ElementCount(image) == 0) {
    return Invalid("input 'X' is ", ToString(image), ", expected some pixels");
  }
  // Boxes are data, so tasks are sized for those that cover the image.
  const int64_t samples = options.sampling_ratio > 0
                              ? options.sampling_ratio * options.sampling_ratio
                              : (image[2] / output[2] + 1) * (image[3] / output[3] + 1);
  Work work = Work::Streaming(environment.ParallelFor(
      node.output()->count(), 20 + 5 * static_cast<double>(samples),
      RoiAlign{options, image[0], image[1], image[2], image[3], output[2], output[3]}));
  work.plain_inputs = {0};
  return work;
}

}  // namespace

void AddRoiAlignKernels(Registry& registry) {
  registry.Add({.op = "RoiAlign", .types = {ElementType::kFloat32}, .resize = ResizeRoiAlign});
}

}  // namespace nnmux
