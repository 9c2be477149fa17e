// What the files that define the movement family share.
#pragma once

#include <string_view>
#include <vector>

#include "graph/builder.h"
#include "graph/operator.h"

namespace nnmux {

void AddReshapeOperators(std::vector<Operator>& operators);
void AddRearrangeOperators(std::vector<Operator>& operators);
void AddSliceOperators(std::vector<Operator>& operators);
void AddPadOperators(std::vector<Operator>& operators);
void AddStridedCopyOperator(std::vector<Operator>& operators);
void AddIndexingOperators(std::vector<Operator>& operators);
void AddGeneratorOperators(std::vector<Operator>& operators);
void AddSelectionOperators(std::vector<Operator>& operators);
void AddCol2ImOperator(std::vector<Operator>& operators);

// For lowerings: makes the list attribute `name`, if the draft has it, its input `index`.
void MoveListToInput(Builder& builder, Draft& draft, std::string_view name, size_t index);

// Input `index`, if it is there, must be int32 or int64.
absl::Status ExpectIndexType(const Node& node, size_t index);
// A type rule: the outputs are like input 0, and all other inputs are int32 or int64.
absl::Status DataAndIndexTypes(Node& node);
// A type rule: all outputs are int64.
absl::Status Int64Outputs(Node& node);

// Input `index`, if it is there, must have exactly one element.
absl::Status ExpectOneElement(const Node& node, size_t index, std::string_view name);

// The values of control input `index`, a list of at most `longest` integers. Empty if left out.
absl::StatusOr<Ints> ListInput(const Node& node, size_t index, std::string_view name,
                               int64_t longest = 2 * kMaxRank);

// The attribute "axis", counted from the front of input 0.
absl::StatusOr<int> AxisOf(const Node& node, int64_t fallback = 0);

// Axes counted from the front. None may stand twice.
absl::StatusOr<Ints> DistinctAxes(Ints axes, size_t rank);
// 0, 1, ... rank - 1.
Ints AllAxes(size_t rank);

// A shape seen as [outer, extent, inner] around one of its axes.
struct AroundAxis {
  AroundAxis(std::span<const int64_t> shape, size_t axis)
      : outer(ElementCount(shape.first(axis))),
        extent(shape[axis]),
        inner(ElementCount(shape.subspan(axis + 1))) {}

  int64_t outer;
  int64_t extent;
  int64_t inner;
};

}  // namespace nnmux
