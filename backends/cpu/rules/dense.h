// Rules that AddDenseLoweringRules and AddDenseFusionRules take from other files.
#pragma once

#include "graph/builder.h"

namespace nnmux {

// Into Transpose, Reshape, Slice, ReduceSum and MatMul, once the shapes are known.
bool LowerEinsum(Builder& builder, Node& node);

// At the nnmux::MatMul that takes a Softmax of another's result.
bool FuseAttention(Builder& builder, Node& node);
// At a Transpose of nnmux::Attention's result.
bool FuseAttentionOutput(Builder& builder, Node& node);

}  // namespace nnmux
