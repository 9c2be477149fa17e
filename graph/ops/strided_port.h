// Copies between a model's dense tensors and a client's that have strides, such as padded rows.
#pragma once

#include <string_view>
#include <vector>

#include "graph/ops/strided_copy.h"

namespace nnmux {

// Here strides count elements, none is negative, and no tensor is empty. One with strides is a
// vector that reaches from its first element to its last, of this length. Saturates.
int64_t StridedLength(const Shape& shape, const Ints& strides);

// Whether each axis steps over all that the axes of shorter strides cover.
bool KeepsElementsApart(const Shape& shape, const Ints& strides);

Value* AddStridedInput(Builder& builder, Value* strided, const Shape& shape, const Ints& strides);

// Unlike any other operator it leaves the gaps in its output as they are, so that output must be
// one of the graph's.
inline constexpr std::string_view kStridedOutput = "nnmux::StridedOutput";
Value* AddStridedOutput(Builder& builder, Value* dense, const Ints& strides);
CopyRegion StridedOutputRegion(const Node& node);

void AddStridedPortOperator(std::vector<Operator>& operators);

}  // namespace nnmux
