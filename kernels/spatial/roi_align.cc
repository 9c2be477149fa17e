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

// The pixels that one bin draws on along one axis, which serve for every channel.
class BinTaps {
 public:
  struct Tap {
    int64_t pixel;
    float weight;
  };

  // An average may `merge` the weights that neighbouring samples give to one pixel.
  BinTaps(const Bins& bins, int64_t bin, int64_t extent, bool merge) {
    for (int sample = 0; sample < static_cast<int>(bins.samples); ++sample) {
      const Neighbours around(bins.Position(bin, sample), extent);
      for (const Tap tap :
           {Tap{around.low, around.low_weight}, {around.high, around.high_weight}}) {
        Tap* end = taps_ + count_;
        Tap* same = std::find_if(end - (merge ? std::min(count_, 2) : 0), end,
                                 [&](const Tap& other) { return other.pixel == tap.pixel; });
        if (same == end) {
          taps_[count_++] = tap;
        } else {
          same->weight += tap.weight;
        }
      }
    }
  }

  const Tap* begin() const { return taps_; }
  const Tap* end() const { return taps_ + count_; }

 private:
  int count_ = 0;
  Tap taps_[2 * static_cast<int>(RoiAlignOptions::kMostSamples)];
};

struct RoiAlign {
  // Max pooling takes the largest weighted pixel, not the largest sample, as ONNX's reference does.
  float Largest(const float* plane, const BinTaps& rows, const BinTaps& columns) const {
    float largest = -std::numeric_limits<float>::infinity();
    for (const BinTaps::Tap& y : rows) {
      for (const BinTaps::Tap& x : columns) {
        largest = std::max(largest, y.weight * x.weight * plane[y.pixel * width + x.pixel]);
      }
    }
    return largest;
  }

  float Sum(const float* plane, const BinTaps& rows, const BinTaps& columns) const {
    float sum = 0;
    for (const BinTaps::Tap& y : rows) {
      float line = 0;
      for (const BinTaps::Tap& x : columns) line += x.weight * plane[y.pixel * width + x.pixel];
      sum += y.weight * line;
    }
    return sum;
  }

  // Units are [boxes, bins, channels].
  void operator()(const Task& task, int64_t begin, int64_t end) const {
    const int64_t bins = output_height * output_width;
    const bool averages = options.pooling != RoiAlignOptions::Pooling::kMax;
    for (int64_t place = begin / channels; begin < end; ++place) {
      const int64_t box = place / bins;
      const int64_t bin = place % bins;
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
      const BinTaps ys(rows, bin / output_width, height, averages);
      const BinTaps xs(columns, bin % output_width, width, averages);
      const float samples = rows.samples * columns.samples;
      const int64_t stop = std::min(end, (place + 1) * channels);
      for (int64_t channel = begin % channels; begin < stop; ++begin, ++channel) {
        const float* plane = task.input<float>(0) + (image * channels + channel) * height * width;
        task.output<float>()[(box * channels + channel) * bins + bin] =
            samples == 0 ? 0
            : averages   ? Sum(plane, ys, xs) / samples
                         : Largest(plane, ys, xs);
      }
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
      node.output()->count(), 20 + 3 * static_cast<double>(samples),
      RoiAlign{options, image[0], image[1], image[2], image[3], output[2], output[3]}));
  work.plain_inputs = {0};
  return work;
}

}  // namespace

void AddRoiAlignKernels(Registry& registry) {
  registry.Add({.op = "RoiAlign", .types = {ElementType::kFloat32}, .resize = ResizeRoiAlign});
}

}  // namespace nnmux
