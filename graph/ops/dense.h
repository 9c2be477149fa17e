// The geometry of convolutions and matrix products, for shape rules, rewrites and kernels.
#pragma once

#include <vector>

#include "graph/operator.h"
#include "graph/ops/window.h"

namespace nnmux {

// Whether an image is [N, C, spatial...], as in ONNX, or [N, spatial..., C].
enum class ChannelOrder { kFirst, kLast };

struct ConvGeometry {
  Shape OutputShape(ChannelOrder order) const;
  // Products over the window's axes.
  int64_t taps() const;
  int64_t input_pixels() const;
  int64_t output_pixels() const;

  int64_t batch = 1;
  int64_t groups = 1;
  // Of all groups together.
  int64_t input_channels = 1;
  int64_t output_channels = 1;
  Window window;
};

// What can be checked of Conv or ConvTranspose without the input: the rank and the groups.
absl::Status CheckConvWeights(const Attributes& attributes, const Shape& weights);

// Checks Conv's attributes against its input, whose channels lie as `order` says, and its weights,
// which are always [output channels, input channels / groups, kernel...].
absl::StatusOr<ConvGeometry> ResolveConv(const Attributes& attributes, const Shape& input,
                                         const Shape& weights, ChannelOrder order);

// The same for ConvTranspose, whose weights are [input channels, output channels / groups,
// kernel...]. Here input `i`, tap `k` adds to output `i * stride + k * dilation - pad_begin`.
absl::StatusOr<ConvGeometry> ResolveConvTranspose(const Attributes& attributes, const Shape& input,
                                                  const Shape& weights, ChannelOrder order);

// Input `index`, if it is there, must hold one value for each of `channels`.
absl::Status ExpectPerChannel(const Node& node, size_t index, int64_t channels);

// NumPy's matmul: `batch` products of [rows, depth] and [depth, columns].
struct MatMulGeometry {
  // The extents before each operand's matrix, with leading ones up to the rank of `batch`.
  Shape left_batch;
  Shape right_batch;
  Shape batch;
  int64_t rows = 1;
  int64_t depth = 1;
  int64_t columns = 1;
  Shape output;
};

absl::StatusOr<MatMulGeometry> ResolveMatMul(const Shape& left, const Shape& right);

// The parts of AddDenseOperators.
void AddConvOperators(std::vector<Operator>& operators);
void AddEinsumOperator(std::vector<Operator>& operators);
void AddFusedDenseOperators(std::vector<Operator>& operators);
void AddMatMulOperators(std::vector<Operator>& operators);

}  // namespace nnmux
