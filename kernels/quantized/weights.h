// The constants of a quantised product, in the terms that its kernels pack.
#pragma once

#include <cstdint>
#include <optional>

#include "base/aligned_bytes.h"
#include "kernels/kernel.h"
#include "kernels/quantized/levels.h"

namespace nnmux::quantized {

// Each 32-bit lane of a vector sums several products at once: four of bytes where the processor has
// an instruction for that and the weights fit, else two of 16-bit numbers.
enum class LaneForm { kPairs = 2, kQuads = 4 };

constexpr int64_t TermsOf(LaneForm form) { return static_cast<int64_t>(form); }

// How weights are packed for this processor. It is chosen once for a node.
struct LaneFormat {
  LaneForm form;
  int64_t lanes;          // In a vector.
  int64_t panel_vectors;  // The width of a product's tile.
  bool signed_levels;
};

LaneFormat ChooseLaneFormat(bool weights_fit_bytes);

// Packed weights start with three arrays, each with a lane for each output channel: the int32 sum
// of its weights, a float multiplier and a float offset. An output level is
//   round(multiplier * (sum of level * weight - zero level * sum of weights) + offset).
enum ChannelTerm { kWeightSums, kMultipliers, kOffsets, kChannelTerms };

// Weights less their zero points, which have up to 9 bits. Points into the node.
class CenteredWeights {
 public:
  explicit CenteredWeights(const Node& node);

  int64_t channels() const { return channels_; }
  // Weights for each output channel, in ONNX's order: by input channel and then by tap.
  int64_t depth() const { return depth_; }
  int32_t At(int64_t channel, int64_t index) const {
    return (levels_[channel * depth_ + index] ^ flip_) - flip_ - zero_points_[channel];
  }

  // All of a channel's, less `shift`.
  void Copy(int64_t channel, int32_t shift, int16_t* to) const;

  // These count zero as a weight.
  int32_t least() const { return least_; }
  int32_t most() const { return most_; }

  // The number nearest to zero whose subtraction brings every weight within int8, if there is one.
  std::optional<int32_t> ShiftIntoBytes() const;

  // Writes each ChannelTerm of the channel to `to[term * stride]`.
  void PackTerms(int64_t channel, int32_t* to, int64_t stride) const;

 private:
  const Node& node_;
  QuantizedForm form_;
  const uint8_t* levels_;
  const int32_t* zero_points_;
  int32_t flip_;
  int64_t channels_;
  int64_t depth_;
  int32_t least_ = 0;
  int32_t most_ = 0;
};

// Sets term `index` of a lane that starts as zero.
inline void PackWeight(LaneForm form, int64_t index, int32_t weight, int32_t& lane) {
  const int64_t bits = 32 / TermsOf(form);
  lane |= static_cast<int32_t>((weight & ((1U << bits) - 1)) << (index * bits));
}

// Zeroed memory for `count` times `lanes` lanes. Padding to whole vectors can make it far larger
// than the weights, so its size is checked.
absl::StatusOr<AlignedBytes> AllocateLanes(int64_t count, int64_t lanes);

// A kernel that holds all the constants of a product.
class PackedKernel : public Kernel {
 public:
  InputSet packed_inputs() const override {
    return {kProductWeights, kProductWeightScales, kProductWeightZeroPoints, kProductBias};
  }
  size_t packed_bytes() const override { return packed_.size(); }

 protected:
  AlignedBytes packed_;
};

}  // namespace nnmux::quantized
