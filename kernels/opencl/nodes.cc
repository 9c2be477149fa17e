#include "kernels/opencl/nodes.h"

#include <algorithm>

#include "base/checked.h"
#include "graph/operator.h"
#include "graph/ops/dense_fused.h"
#include "graph/ops/math.h"
#include "graph/ops/pooling.h"
#include "graph/ops/strided_copy.h"

namespace nnmux::opencl {
namespace {

bool IsAnyOf(std::string_view op, std::initializer_list<std::string_view> names) {
  return std::find(names.begin(), names.end(), op) != names.end();
}

bool IsCopy(std::string_view op) {
  const std::vector<std::string_view> copies = StridedCopyOperators();
  return std::find(copies.begin(), copies.end(), op) != copies.end();
}

bool IsRowNormalization(std::string_view op) {
  return IsAnyOf(op, {"LayerNormalization", "RMSNormalization"});
}

bool HasKernel(const Node& node) {
  const std::string_view op = node.op;
  return node.definition != nullptr &&
         (node.definition->reshapes || HasElementFunction(node) || FoldOf(op) ||
          (IsCopy(op) && op != kStridedCopy) || IsRowNormalization(op) ||
          IsAnyOf(op, {"AveragePool", "BatchNormalization", "Conv", "ConvTranspose", "Gather",
                       "Gemm", "GroupNormalization", "InstanceNormalization", "LogSoftmax",
                       "MatMul", "MaxPool", "Resize", "Softmax"}));
}

absl::Status CheckValues(const Node& node, absl::FunctionRef<bool(const Value*)> is_constant) {
  for (size_t index = 0; index < node.inputs.size(); ++index) {
    const Value* input = node.inputs[index];
    if (input == nullptr) continue;
    if (node.definition->control_inputs.Has(index) || (node.op == "Gather" && index == 1)) {
      if (is_constant(input)) continue;
      return Unsupported("input ", index, " is computed, expected a constant");
    }
    if (input->type != ElementType::kFloat32) {
      return Unsupported("input ", index, " is ", Name(input->type), ", expected float32");
    }
  }
  for (size_t index = 0; index < node.outputs.size(); ++index) {
    const Value* output = node.outputs[index];
    if (output->type != ElementType::kFloat32 && (index == 0 || !output->IsUnused())) {
      return Unsupported("output ", index, " is ", Name(output->type), ", expected float32");
    }
  }
  return absl::OkStatus();
}

absl::Status CheckWindow(const Node& node, const Ints& kernel) {
  if (kernel.size() > 2) return Unsupported("it has ", kernel.size(), " axes, expected 1 or 2");
  int64_t taps = 1;
  for (const int64_t extent : kernel) taps = SaturatingMultiply(taps, extent);
  if (taps > kMostWindowExtent) {
    return Unsupported("its window is ", ToString(kernel), ", expected at most ", kMostWindowExtent,
                       " taps");
  }
  for (const std::string_view name : {"dilations", "output_shape", "pads", "strides"}) {
    const int64_t most = IsAnyOf(name, {"dilations", "strides"}) ? kMostWindowExtent : kMostPadding;
    const Ints values = node.attributes.IntList(name);
    if (std::any_of(values.begin(), values.end(), [&](int64_t value) { return value > most; })) {
      return Unsupported("attribute '", name, "' is ", ToString(values), ", expected at most ",
                         most);
    }
  }
  return absl::OkStatus();
}

absl::Status CheckConv(const Node& node) {
  const std::optional<Shape>& weights = node.inputs[kWeightsInput]->shape;
  if (weights && weights->size() > 2) {
    return CheckWindow(node, Ints(weights->begin() + 2, weights->end()));
  }
  if (!node.attributes.Has("kernel_shape")) return Unsupported("its window is not known");
  return CheckWindow(node, node.attributes.IntList("kernel_shape"));
}

}  // namespace

absl::Status CheckNode(const Node& node, absl::FunctionRef<bool(const Value*)> will_be_constant) {
  if (node.definition != nullptr && node.definition->elementwise) {
    NNMUX_RETURN_IF_ERROR(CheckValues(node, will_be_constant));  // The likelier reason.
  }
  if (!HasKernel(node)) return Unsupported("there is no OpenCL kernel for it");
  NNMUX_RETURN_IF_ERROR(CheckValues(node, will_be_constant));
  if (IsAnyOf(node.op, {"Conv", "ConvTranspose"})) return CheckConv(node);
  if (IsAnyOf(node.op, {"AveragePool", "MaxPool"})) {
    return CheckWindow(node, node.attributes.IntList("kernel_shape"));
  }
  return absl::OkStatus();
}

absl::StatusOr<Methods> PlanNode(Planner& planner, const Node& node) {
  const std::string_view op = node.op;
  if (op == kFusedConv) return PlanConv(planner, node);
  if (op == kFusedMatMul) return PlanMatMul(planner, node);
  if (op == kOverlapAdd) return PlanOverlapAdd(planner, node);
  if (op == kChannelsLastMaxPool || op == kChannelsLastAveragePool) return PlanPool(planner, node);
  if (op == kFusedElementwise) return PlanElementwise(planner, node);
  // A rewrite may have left arithmetic on integers that was too large to fold.
  NNMUX_RETURN_IF_ERROR(
      CheckValues(node, [](const Value* input) { return input->constant.has_value(); }));
  if (HasElementFunction(node)) return PlanElementwise(planner, node);
  if (IsCopy(op)) return PlanCopy(planner, node);
  if (op == "Gather") return RegionsOf(node) ? PlanCopy(planner, node) : PlanGather(planner, node);
  if (op == "Resize") return PlanResize(planner, node);
  if (FoldOf(op)) return PlanReduction(planner, node);
  if (IsAnyOf(op, {"Softmax", "LogSoftmax"})) return PlanSoftmax(planner, node);
  if (IsRowNormalization(op)) return PlanNormalization(planner, node);
  return Unsupported("there is no OpenCL kernel for it");
}

Method PlanConversion(Place from, Place to, int64_t count, bool to_floats) {
  return {.launches = {{.kernel = "convert",
                        .arguments = BytesOf(int{to_floats}),
                        .places = {from, to},
                        .items = count,
                        .cost = 16}}};
}

}  // namespace nnmux::opencl
