// The parts of the math family, and what their lowerings share.
#pragma once

#include <string_view>
#include <vector>

#include "graph/builder.h"
#include "graph/operator.h"

namespace nnmux {

void AddElementwiseOperators(std::vector<Operator>& operators);
void AddReductionOperators(std::vector<Operator>& operators);
void AddNormalizationOperators(std::vector<Operator>& operators);
void AddLossOperators(std::vector<Operator>& operators);

// Element-wise nodes that run as one. The attribute "body" is a graph of them, with the node's
// inputs, no constants and one output, which its last node makes.
inline constexpr std::string_view kFusedElementwise = "nnmux::Elementwise";
inline constexpr size_t kMostFusedInputs = 16;
inline constexpr size_t kMostFusedNodes = 24;

// The default of every normalisation's "epsilon".
inline constexpr float kDefaultEpsilon = 1e-5f;

// SameTypes(), for floats only, and for floats and integers.
absl::Status SameFloatTypes(Node& node);
absl::Status SameNumberTypes(Node& node);

// Refuses an input whose shape would have to grow input 0's to broadcast with it.
absl::Status BroadcastToFirstInput(Node& node);

// For a Reduce node whose shape rule can run: whether each axis of input 0 is reduced.
absl::StatusOr<std::vector<bool>> ReducedAxes(const Node& node);

// The builders below need no shapes: what they cannot tell yet they compute with Shape nodes, which
// fold later.

Value* CastTo(Builder& builder, Value* value, ElementType type);

// Appends extents of 1 to `value`, so that in broadcasting its first axis meets `axis` of `other`.
Value* AlignWithAxis(Builder& builder, Value* value, Value* other, int64_t axis);

// The list of the axes of `value` from `first`, which may be negative, to the last.
Value* AxesFrom(Builder& builder, Value* value, int64_t first);

// What normalisations know of `x` along `axes`, which keep an extent of 1.
struct Moments {
  Value* mean;
  Value* centered;  // x - mean
  Value* variance;
};
Moments MomentsOf(Builder& builder, Value* x, Value* axes);
Value* MeanSquare(Builder& builder, Value* x, Value* axes);

// 1 / sqrt(variance + epsilon), with the "epsilon" of `attributes`.
Value* InverseDeviation(Builder& builder, Value* variance, const Attributes& attributes);

}  // namespace nnmux
