// Convolution in which each channel is a group of its own, or one of a few in its group.
#include "base/checked.h"
#include "kernels/dense/depthwise_lines.h"
#include "kernels/dense/depthwise_strips.h"
#include "kernels/dense/finish.h"
#include "kernels/dense/kernels.h"
#include "kernels/dense/taps.h"
#include "kernels/dense/tile.h"

namespace nnmux {
namespace {

// Applies the residual and the activation to sums that belong at `offset` in the output.
struct Finisher {
  void operator()(const Task& task, const float* sums, int64_t offset, int64_t count) const {
    finish(activation, sums, OffsetIfPresent(task.input<float>(kResidualInput), offset), count,
           task.output<float>() + offset);
  }

  Activation activation;
  FinishFunction finish = BestFinishFunction();
};

// Whether the window is what the fast paths take.
bool IsSquare(const ConvGeometry& conv) {
  if (conv.window.size() != 2 || conv.input_pixels() == 0) return false;
  const WindowAxis& y = conv.window[0];
  const WindowAxis& x = conv.window[1];
  return y.kernel == x.kernel && y.stride == x.stride && y.dilation == x.dilation;
}

// Computes whole lines of a two-dimensional output, numbered through the batch.
struct LineStep {
  void operator()(const Task& task, int64_t begin, int64_t end) const {
    const int64_t input_line = x.input * channels;
    const int64_t output_line = x.output * channels;
    const Activation clamp = finishes_itself ? finisher.activation : Activation{};
    DepthwiseLines lines{.weights = weights.For(task),
                         .bias = task.input<float>(kBiasInput),
                         .channels = channels,
                         .input_width = x.input,
                         .output_width = x.output,
                         .pad_left = x.pad_begin,
                         .low = clamp.alpha,
                         .high = clamp.beta};
    const float* image = task.input<float>(kDataInput) + begin / y.output * y.input * input_line;
    for (int64_t line = begin, row = begin % y.output; line < end;) {
      const bool pair = functions.two_lines != nullptr && line + 1 < end && row + 1 < y.output;
      const int64_t count = pair ? 2 : 1;
      for (int64_t i = 0; i < (count - 1) * y.stride + y.kernel; ++i) {
        const int64_t at = row * y.stride + i - y.pad_begin;
        lines.inputs[i] = at >= 0 && at < y.input ? image + at * input_line : zeros->data<float>();
      }
      lines.output =
          finishes_itself ? task.output<float>() + line * output_line : task.local<float>();
      (pair ? functions.two_lines : functions.one_line)(lines);
      if (!finishes_itself) finisher(task, lines.output, line * output_line, count * output_line);
      line += count;
      row += count;
      if (row == y.output) {
        row = 0;
        image += y.input * input_line;
      }
    }
  }

  WindowAxis y;
  WindowAxis x;
  int64_t channels;
  DepthwiseLineFunctions functions;
  PackedWeights weights;
  Finisher finisher;
  // Whether the line functions' clamp is all that is needed.
  bool finishes_itself;
  std::shared_ptr<const AlignedBytes> zeros;
};

double NanosecondsPerPixel(const ConvGeometry& conv, double per_tap) {
  const auto vectors =
      static_cast<double>(DivideRoundingUp(conv.output_channels, BestTileFunctions().lanes));
  return vectors * (1 + per_tap * static_cast<double>(conv.taps()));
}

// For any window, a pixel at a time.
Work PlanPixels(const Node& node, const ConvGeometry& conv, PackedWeights weights,
                const Environment& environment) {
  const int64_t taps = conv.taps();
  const int64_t channels = conv.output_channels;
  const TapFinder finder(conv, channels, conv.input_pixels() * channels);
  const Finisher finisher{Activation::Read(node.attributes)};
  const std::vector<int32_t> interior_taps =
      finder.interior_pixels() > 0 ? finder.InteriorTaps() : std::vector<int32_t>();
  const auto body = [=, sum = BestTapFunctions().sum](const Task& task, int64_t begin,
                                                      int64_t end) {
    auto* sums = task.local<float>();
    auto* border_taps = reinterpret_cast<int32_t*>(sums + channels);
    finder.ForEachPixel({begin, end}, [&](const TapFinder::Position& position, int64_t pixel) {
      const bool interior = finder.InteriorOfRun(position, 1).size() > 0;
      if (!interior) finder.FindTaps(position, border_taps);
      sum(task.input<float>(kDataInput) + (interior ? finder.Origin(position) : 0),
          interior ? interior_taps.data() : border_taps, taps, channels, weights.For(task),
          task.input<float>(kBiasInput), sums);
      finisher(task, sums, pixel * channels, channels);
    });
  };
  return {.steps = {environment.ParallelFor(conv.batch * conv.output_pixels(),
                                            15 + NanosecondsPerPixel(conv, 0.5), body)},
          .local_bytes = channels * sizeof(float) + taps * sizeof(int32_t)};
}

absl::StatusOr<Work> PlanLines(const Node& node, const ConvGeometry& conv, PackedWeights weights,
                               const Environment& environment) {
  const WindowAxis& x = conv.window[1];
  const size_t pixel_bytes = conv.output_channels * sizeof(float);
  const Activation activation = Activation::Read(node.attributes);
  const bool finishes_itself =
      activation.kind == Activation::Kind::kClamp && node.input(kResidualInput) == nullptr;
  const DepthwiseLineFunctions functions = BestDepthwiseLineFunctions(
      x, conv.output_channels, finishes_itself ? activation : Activation{});
  if (functions.one_line == nullptr) return PlanPixels(node, conv, weights, environment);
  NNMUX_ASSIGN_OR_RETURN(AlignedBytes zeros, AlignedBytes::Allocate(x.input * pixel_bytes));
  LineStep step{conv.window[0],
                x,
                conv.output_channels,
                functions,
                weights,
                {activation},
                finishes_itself,
                std::make_shared<AlignedBytes>(std::move(zeros))};
  // Starting a line costs about as much as this many pixels.
  constexpr int64_t kStart = 8;
  const double nanoseconds =
      static_cast<double>(x.output + kStart) * NanosecondsPerPixel(conv, 0.2);
  return Work{.steps = {environment.ParallelFor(conv.batch * conv.window[0].output, nanoseconds,
                                                std::move(step))},
              .local_bytes = finishes_itself ? 0 : 2 * x.output * pixel_bytes};
}

Work PlanStrips(const Node& node, const ConvGeometry& conv, DepthwiseStripFunction function,
                PackedWeights weights, const Environment& environment) {
  const DepthwiseStrips common{.channels = conv.output_channels,
                               .group_channels = conv.output_channels / conv.groups,
                               .y = conv.window[0],
                               .x = conv.window[1],
                               .activation = Activation::Read(node.attributes)};
  // Each vector of channels goes through so many lines before the next starts: enough to use its
  // weights and inputs several times from the first-level cache.
  constexpr int64_t kRows = 7;
  const auto body = [=](const Task& task, int64_t begin, int64_t end) {
    DepthwiseStrips job = common;
    job.weights = weights.For(task);
    job.bias = task.input<float>(kBiasInput);
    for (; begin < end; begin += job.rows.size()) {
      const int64_t image = begin / job.y.output;
      const int64_t row = begin % job.y.output;
      const int64_t output = image * job.y.output * job.x.output * job.channels;
      job.rows = {row, std::min({row + kRows, row + end - begin, job.y.output})};
      job.input = task.input<float>(kDataInput) + image * job.y.input * job.x.input * job.channels;
      job.output = task.output<float>() + output;
      job.residual = OffsetIfPresent(task.input<float>(kResidualInput), output);
      function(job);
    }
  };
  const double nanoseconds =
      static_cast<double>(common.x.output * common.group_channels) * NanosecondsPerPixel(conv, 0.2);
  return {.steps = {environment.ParallelFor(conv.batch * common.y.output, nanoseconds, body)}};
}

// Weights are packed as [tap][input of the group][channel].
class Depthwise final : public Method {
 public:
  explicit Depthwise(const Shape& weights)
      : channels_(weights[0]),
        group_channels_(weights[1]),
        taps_(ElementCount(std::span(weights).subspan(2))) {}

  int64_t packed_size() const override { return channels_ * group_channels_ * taps_; }
  int64_t parts() const override { return channels_; }

  void Pack(const float* weights, int64_t channel, float* packed) const override {
    weights += channel * group_channels_ * taps_;
    for (int64_t input = 0; input < group_channels_; ++input) {
      for (int64_t tap = 0; tap < taps_; ++tap) {
        packed[(tap * group_channels_ + input) * channels_ + channel] = *weights++;
      }
    }
  }

  absl::StatusOr<Work> Plan(const Node& node, const Environment& environment,
                            PackedWeights weights) const override {
    NNMUX_ASSIGN_OR_RETURN(const ConvGeometry conv, ResolveFusedConv(node));
    NNMUX_RETURN_IF_ERROR(CountTapOffsets(taps_));
    if (group_channels_ == 1 && !IsSquare(conv))
      return PlanPixels(node, conv, weights, environment);
    const WindowAxis& x = conv.window[1];
    if (const auto strips = BestDepthwiseStripFunction(x, channels_, group_channels_); strips)
      return PlanStrips(node, conv, strips, weights, environment);
    return PlanLines(node, conv, weights, environment);
  }

 private:
  int64_t channels_;
  int64_t group_channels_;
  int64_t taps_;
};

// Whether strips will take the node's groups, whatever its input's shape.
bool HasNarrowGroups(const Node& node) {
  const Shape& weights = node.input_shape(kWeightsInput);
  const Ints strides = node.attributes.IntList("strides", {1, 1});
  return weights.size() == 4 && weights[2] == weights[3] &&
         (strides == Ints{1, 1} || strides == Ints{2, 2}) &&
         NoneAbove(node.attributes.IntList("dilations"), 1) &&
         BestDepthwiseStripFunction({.kernel = weights[2], .stride = strides[0]}, weights[0],
                                    weights[1]) != nullptr;
}

}  // namespace

std::unique_ptr<Method> DepthwiseMethod(const Node& node) {
  const Shape& weights = node.input_shape(kWeightsInput);
  const int64_t groups = node.attributes.Int("group", 1);
  if (groups == 1 || weights[1] == 0 || weights[0] / groups != weights[1]) return nullptr;
  if (weights[1] > 1 && !HasNarrowGroups(node)) return nullptr;
  return std::make_unique<Depthwise>(weights);
}

}  // namespace nnmux
