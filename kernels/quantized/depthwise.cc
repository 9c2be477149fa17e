// Packs the weights of depthwise.h.
#include "kernels/quantized/depthwise.h"

#include <numeric>

#include "base/checked.h"
#include "kernels/quantized/quantized.h"

namespace nnmux::quantized {
namespace {

absl::Status CheckDepthwise(const Node& node) {
  const Shape& weights = node.input_shape(kProductWeights);
  if (weights[0] == 1 || weights[1] != 1 || node.attributes.Int("group") != weights[0] ||
      !Is8Bit(node.output()->type)) {
    return Unsupported("the convolution is not depthwise");
  }
  return ExpectChannelsLast(node);
}

bool Suits3x3(const Node& node) {
  const auto along = [&](size_t axis, std::string_view name) {
    const Ints values = node.attributes.IntList(name);
    return values.size() == 2 ? values[axis] : 1;
  };
  // The kernel copies a few rows from the first window to the last, so those must lie close.
  constexpr int64_t kMostSpacing = 8;
  const Shape& weights = node.input_shape(kProductWeights);
  return weights == Shape{weights[0], 1, 3, 3} && along(0, "strides") <= 2 &&
         along(0, "dilations") == 1 && along(1, "strides") <= kMostSpacing &&
         along(1, "dilations") <= kMostSpacing;
}

class DepthwiseKernel final : public PackedKernel {
 public:
  static absl::StatusOr<std::shared_ptr<const Kernel>> Prepare(const Node& node) {
    auto kernel = std::make_shared<DepthwiseKernel>();
    kernel->is_3x3_ = Suits3x3(node);
    NNMUX_RETURN_IF_ERROR(
        kernel->Pack(CenteredWeights(node), node.input_shape(kProductWeights).back()));
    return kernel;
  }

  absl::StatusOr<Work> Resize(const Node& node, const Environment& environment) const override {
    NNMUX_ASSIGN_OR_RETURN(const ConvGeometry conv, ResolveQuantizedWindow(node));
    const QuantizedForm form = QuantizedForm::Of(node);
    const DepthwiseLayer layer{.image = Image(conv),
                               .input = InputLevels(form.inputs[0], format_.signed_levels),
                               .output = OutputLevels(form),
                               .format = format_,
                               .split = split_,
                               .packed = packed_.data<int32_t>(),
                               .packed_stride = packed_stride_};
    return is_3x3_ ? Convolve3x3(layer, environment) : ConvolvePlanes(layer, environment);
  }

 private:
  absl::Status Pack(const CenteredWeights& weights, int64_t kernel_width) {
    const bool fits = weights.ShiftIntoBytes() == 0;
    format_ = ChooseLaneFormat(fits || (is_3x3_ && weights.most() <= 2 * INT8_MAX));
    split_ = !fits && format_.form == LaneForm::kQuads;
    const int64_t terms = TermsOf(format_.form);
    const int64_t bands = split_ ? 2 : DivideRoundingUp(weights.depth() / kernel_width, terms);
    const int64_t vector_bytes = 4 * format_.lanes;
    const int64_t overrun = vector_bytes - std::gcd(weights.channels(), vector_bytes);
    packed_stride_ = RoundUp(weights.channels() + overrun, format_.lanes);
    NNMUX_ASSIGN_OR_RETURN(packed_,
                           AllocateLanes(kChannelTerms + bands * kernel_width, packed_stride_));
    for (int64_t lane = 0; lane < packed_stride_; ++lane) {
      const int64_t channel = lane % weights.channels();
      int32_t* packed = packed_.data<int32_t>() + lane;
      weights.PackTerms(channel, packed, packed_stride_);
      for (int64_t tap = 0; tap < weights.depth(); ++tap) {
        const int64_t row = tap / kernel_width;
        const int64_t column = tap % kernel_width;
        const int64_t array =
            is_3x3_ ? row * bands + column / terms : row / terms * kernel_width + column;
        const int64_t term = (is_3x3_ ? column : row) % terms;
        int32_t* to = packed + (kChannelTerms + array) * packed_stride_;
        const int32_t weight = weights.At(channel, tap);
        const int32_t second = split_ ? weight / 2 : 0;
        PackWeight(format_.form, term, weight - second, *to);
        if (split_) PackWeight(format_.form, term, second, to[packed_stride_]);
      }
    }
    return absl::OkStatus();
  }

  bool is_3x3_ = false;
  bool split_ = false;
  LaneFormat format_{};
  int64_t packed_stride_ = 0;
};

}  // namespace

void AddDepthwiseKernel(Registry& registry) {
  registry.Add({.op = std::string(kQuantizedConv),
                .check = CheckDepthwise,
                .prepare = DepthwiseKernel::Prepare});
}

}  // namespace nnmux::quantized
