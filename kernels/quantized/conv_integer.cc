// ConvInteger in any number of dimensions, for weights that are not constant.
#include "kernels/quantized/levels.h"
#include "kernels/quantized/quantized.h"

namespace nnmux::quantized {
namespace {

class IntegerConv {
 public:
  IntegerConv(const Node& node, ConvGeometry conv)
      : conv_(std::move(conv)),
        flips_{FlipOf(node.inputs[0]->type), FlipOf(node.inputs[1]->type)},
        zero_point_per_channel_(node.input(3) != nullptr && node.inputs[3]->count() > 1) {}

  void operator()(const Task& task, int64_t begin, int64_t end) const {
    for (int64_t at = begin; at < end; ++at) task.output<int32_t>()[at] = Sum(task, at);
  }

 private:
  // The unsigned level of element `at` of an input. A missing zero point is 0.
  int32_t Level(const Task& task, size_t input, int64_t at) const {
    const auto* levels = task.input<uint8_t>(input);
    return (levels != nullptr ? levels[at] : 0) ^ flips_[input % 2];
  }

  // The input pixel that a tap of an output pixel reads, or nothing in the padding.
  std::optional<int64_t> Source(int64_t pixel, int64_t tap) const {
    int64_t source = 0;
    int64_t stride = 1;
    for (auto axis = conv_.window.rbegin(); axis != conv_.window.rend(); ++axis) {
      const int64_t place = pixel % axis->output * axis->stride +
                            tap % axis->kernel * axis->dilation - axis->pad_begin;
      if (place < 0 || place >= axis->input) return std::nullopt;
      source += place * stride;
      stride *= axis->input;
      pixel /= axis->output;
      tap /= axis->kernel;
    }
    return source;
  }

  int32_t Sum(const Task& task, int64_t at) const {
    const int64_t taps = conv_.taps();
    const int64_t input_pixels = conv_.input_pixels();
    const int64_t output_pixels = conv_.output_pixels();
    const int64_t channel = at / output_pixels % conv_.output_channels;
    const int64_t depth = conv_.input_channels / conv_.groups;
    // Groups are counted through the whole batch.
    const int64_t group = at / output_pixels / (conv_.output_channels / conv_.groups);
    const int32_t input_zero = Level(task, 2, 0);
    const int32_t weight_zero = Level(task, 3, zero_point_per_channel_ ? channel : 0);
    int32_t sum = 0;
    for (int64_t tap = 0; tap < taps && depth > 0; ++tap) {
      const std::optional<int64_t> source = Source(at % output_pixels, tap);
      for (int64_t i = 0; source && i < depth; ++i) {
        sum += (Level(task, 0, (group * depth + i) * input_pixels + *source) - input_zero) *
               (Level(task, 1, (channel * depth + i) * taps + tap) - weight_zero);
      }
    }
    return sum;
  }

  ConvGeometry conv_;
  uint8_t flips_[2];
  bool zero_point_per_channel_;
};

absl::StatusOr<Work> ResizeConvInteger(const Node& node, const Environment& environment) {
  NNMUX_ASSIGN_OR_RETURN(ConvGeometry conv, ResolveConv(node.attributes, node.input_shape(0),
                                                        node.input_shape(1), ChannelOrder::kFirst));
  const double nanoseconds =
      30 + static_cast<double>(conv.taps()) * (20 + static_cast<double>(node.input_shape(1)[1]));
  return Work::Streaming(environment.ParallelFor(node.output()->count(), nanoseconds,
                                                 IntegerConv(node, std::move(conv))));
}

}  // namespace

void AddConvIntegerKernel(Registry& registry) {
  registry.Add({.op = "ConvInteger", .resize = ResizeConvInteger});
}

}  // namespace nnmux::quantized
