// The forms in which the CPU backend runs convolutions and matrix products.
//
// nnmux::Conv(input, weights, bias?, residual?) is Conv on channels-last images, and
// nnmux::MatMul(left, right, bias?, residual?) is MatMul, of the transpose of `right` if "transB"
// is set. Both then add a bias for each channel or column, add a residual of the output's shape,
// and apply an Activation. With "matrices_only", which stands for Gemm, `left` must have rank 2.
//
// nnmux::PooledConv(input, weights, bias?) is nnmux::Conv of a picture followed by a MaxPool. For
// each of two axes, "pool" holds the output's extent, the kernel, the stride and the first padding.
//
// nnmux::OverlapAdd(products, bias?) completes a ConvTranspose, whose attributes it has. Its input
// is channels-last, and holds [group][tap][output channel] for each input pixel.
//
// nnmux::Attention(query, key, value, mask?) is Softmax(query * key * scale + mask) * value, where
// each operand is first transposed by an attribute, and the result by another.
#pragma once

#include <string_view>

#include "graph/ops/dense.h"

namespace nnmux {

inline constexpr std::string_view kFusedConv = "nnmux::Conv";
inline constexpr std::string_view kFusedMatMul = "nnmux::MatMul";
inline constexpr std::string_view kPooledConv = "nnmux::PooledConv";
inline constexpr std::string_view kOverlapAdd = "nnmux::OverlapAdd";
inline constexpr std::string_view kAttention = "nnmux::Attention";

// The inputs of the first two.
inline constexpr size_t kDataInput = 0;
inline constexpr size_t kWeightsInput = 1;
inline constexpr size_t kBiasInput = 2;
inline constexpr size_t kResidualInput = 3;

// A convolution of one group and at most this many channels may set "planar_input", and then reads
// an input whose channels come first.
inline constexpr int64_t kMostPlanarChannels = 4;
ChannelOrder InputOrder(const Node& conv);

absl::StatusOr<ConvGeometry> ResolveFusedConv(const Node& node);
// Whether an nnmux::Conv only mixes each pixel's channels, whatever its input's shape.
bool IsPointwiseConv(const Node& conv);
// The pool that follows `conv`; for nnmux::Conv, one that does nothing.
inline constexpr int64_t kWidestFusedPool = 3;
Window FusedPool(const Node& node, const ConvGeometry& conv);
absl::StatusOr<MatMulGeometry> ResolveFusedMatMul(const Node& node);
absl::StatusOr<ConvGeometry> ResolveOverlapAdd(const Node& node);

struct AttentionGeometry {
  Shape batch;
  int64_t queries = 0;
  int64_t keys = 0;
  int64_t depth = 0;
  int64_t value_depth = 0;
  // For each batch axis, the rows and the columns of each matrix; 0 where it is broadcast. The
  // columns of the query, the mask and the output are contiguous.
  Ints query_strides;
  Ints key_strides;
  Ints value_strides;
  Ints mask_strides;
  Ints output_strides;
  Shape output;
};

absl::StatusOr<AttentionGeometry> ResolveAttention(const Node& node);

// The attributes that transpose Attention's first three inputs and then its output.
inline constexpr std::string_view kAttentionPermutations[] = {"query_perm", "key_perm",
                                                              "value_perm", "output_perm"};

}  // namespace nnmux
