#include "graph/ops/movement.h"

#include <algorithm>
#include <numeric>

#include "graph/ops/families.h"

namespace nnmux {

void AddMovementOperators(std::vector<Operator>& operators) {
  AddReshapeOperators(operators);
  AddRearrangeOperators(operators);
  AddSliceOperators(operators);
  AddPadOperators(operators);
  AddStridedCopyOperator(operators);
  AddIndexingOperators(operators);
  AddGeneratorOperators(operators);
  AddSelectionOperators(operators);
  AddCol2ImOperator(operators);
}

void MoveListToInput(Builder& builder, Draft& draft, std::string_view name, size_t index) {
  if (!draft.attributes.Has(name)) return;
  if (draft.input(index) != nullptr) {
    return builder.Fail(Invalid(Quoted(name), " is both an attribute and an input"));
  }
  draft.inputs.resize(std::max(draft.inputs.size(), index + 1));
  draft.inputs[index] = builder.Int64s(draft.attributes.IntList(name));
  draft.attributes.Erase(name);
}

absl::Status ExpectIndexType(const Node& node, size_t index) {
  return ExpectType(node, index, {ElementType::kInt32, ElementType::kInt64});
}

absl::Status DataAndIndexTypes(Node& node) {
  for (size_t index = 1; index < node.inputs.size(); ++index) {
    NNMUX_RETURN_IF_ERROR(ExpectIndexType(node, index));
  }
  for (Value* output : node.outputs) output->type = node.inputs[0]->type;
  return absl::OkStatus();
}

absl::Status Int64Outputs(Node& node) {
  for (Value* output : node.outputs) output->type = ElementType::kInt64;
  return absl::OkStatus();
}

absl::Status ExpectOneElement(const Node& node, size_t index, std::string_view name) {
  if (node.input(index) == nullptr || node.inputs[index]->count() == 1) return absl::OkStatus();
  return Invalid(name, " has shape ", ToString(node.input_shape(index)), ", expected one element");
}

absl::StatusOr<Ints> ListInput(const Node& node, size_t index, std::string_view name,
                               int64_t longest) {
  const Tensor* list = node.constant(index);
  if (list == nullptr) return Ints{};
  if (list->shape().size() > 1 || list->count() > longest) {
    return Invalid(name, " has shape ", ToString(list->shape()), ", expected a list of at most ",
                   longest, " integers");
  }
  return list->ToInts();
}

absl::StatusOr<int> AxisOf(const Node& node, int64_t fallback) {
  return NormalizeAxis(node.attributes.Int("axis", fallback), node.input_shape(0).size());
}

absl::StatusOr<Ints> DistinctAxes(Ints axes, size_t rank) {
  std::vector<bool> seen(rank);
  for (int64_t& axis : axes) {
    NNMUX_ASSIGN_OR_RETURN(axis, NormalizeAxis(axis, rank));
    if (seen[axis]) return Invalid("axis ", axis, " is listed twice");
    seen[axis] = true;
  }
  return axes;
}

Ints AllAxes(size_t rank) {
  Ints axes(rank);
  std::iota(axes.begin(), axes.end(), 0);
  return axes;
}

}  // namespace nnmux
