#include "kernels/quantized/weights.h"

#include <algorithm>
#include <bit>

#include "base/checked.h"
#include "kernels/packed_bytes.h"

namespace nnmux::quantized {

CenteredWeights::CenteredWeights(const Node& node)
    : node_(node),
      form_(QuantizedForm::Of(node)),
      levels_(node.constant(kProductWeights)->data<uint8_t>()),
      zero_points_(node.constant(kProductWeightZeroPoints)->data<int32_t>()),
      flip_(FlipOf(node.inputs[kProductWeights]->type)),
      channels_(node.input_shape(kProductWeights)[0]),
      depth_(node.inputs[kProductWeights]->count() / channels_) {
  for (int64_t channel = 0; channel < channels_; ++channel) {
    int32_t least = 0;
    int32_t most = 0;
    for (int64_t index = 0; index < depth_; ++index) {
      least = std::min(least, At(channel, index));
      most = std::max(most, At(channel, index));
    }
    least_ = std::min(least_, least);
    most_ = std::max(most_, most);
  }
}

void CenteredWeights::Copy(int64_t channel, int32_t shift, int16_t* to) const {
  for (int64_t index = 0; index < depth_; ++index) {
    to[index] = static_cast<int16_t>(At(channel, index) - shift);
  }
}

std::optional<int32_t> CenteredWeights::ShiftIntoBytes() const {
  if (int64_t{most_} - least_ > 255) return std::nullopt;
  return std::clamp(0, most_ - 127, least_ + 128);
}

void CenteredWeights::PackTerms(int64_t channel, int32_t* to, int64_t stride) const {
  const auto real = [&](size_t input) -> double {
    return node_.constant(input)->data<float>()[channel];
  };
  int32_t weight_sum = 0;
  for (int64_t index = 0; index < depth_; ++index) weight_sum += At(channel, index);
  const double multiplier = form_.inputs[0].scale * real(kProductWeightScales) / form_.output.scale;
  const double offset = real(kProductBias) / form_.output.scale + OutputLevels(form_).zero;
  to[kWeightSums * stride] = weight_sum;
  to[kMultipliers * stride] = std::bit_cast<int32_t>(static_cast<float>(multiplier));
  to[kOffsets * stride] = std::bit_cast<int32_t>(static_cast<float>(offset));
}

absl::StatusOr<AlignedBytes> AllocateLanes(int64_t count, int64_t lanes) {
  const int64_t bytes = SaturatingMultiply(SaturatingMultiply(count, lanes), sizeof(int32_t));
  if (bytes > kMaxTensorBytes) {
    return OverLimit("the packed weights need ", bytes, " bytes, over ", kMaxTensorBytes);
  }
  return AllocatePacked(bytes);
}

}  // namespace nnmux::quantized
