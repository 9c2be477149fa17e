// Which nodes have OpenCL kernels, and their launches.
#pragma once

#include "absl/functional/function_ref.h"
#include "graph/ops/activation.h"
#include "graph/ops/window.h"
#include "kernels/opencl/launch.h"

namespace nnmux::opencl {

// For a node as the neutral rewrites leave it: OK if, whatever its shapes turn out to be, the
// backend's rewrites make it into nodes that PlanNode() takes. Otherwise the reason.
// `will_be_constant` tells the inputs that are constant by then.
absl::Status CheckNode(const Node& node, absl::FunctionRef<bool(const Value*)> will_be_constant);

// For a rewritten node with known shapes, which is no view and has some output element.
absl::StatusOr<Methods> PlanNode(Planner& planner, const Node& node);

// Copies `count` elements between floats and the stored type.
Method PlanConversion(Place from, Place to, int64_t count, bool to_floats);

// Whether the element-wise kernel has the node's function.
bool HasElementFunction(const Node& node);

// What PlanNode() dispatches to.
absl::StatusOr<Methods> PlanConv(Planner& planner, const Node& node);
absl::StatusOr<Methods> PlanCopy(Planner& planner, const Node& node);
absl::StatusOr<Methods> PlanElementwise(Planner& planner, const Node& node);
absl::StatusOr<Methods> PlanGather(Planner& planner, const Node& node);
absl::StatusOr<Methods> PlanMatMul(Planner& planner, const Node& node);
absl::StatusOr<Methods> PlanNormalization(Planner& planner, const Node& node);
absl::StatusOr<Methods> PlanOverlapAdd(Planner& planner, const Node& node);
absl::StatusOr<Methods> PlanPool(Planner& planner, const Node& node);
absl::StatusOr<Methods> PlanReduction(Planner& planner, const Node& node);
absl::StatusOr<Methods> PlanResize(Planner& planner, const Node& node);
absl::StatusOr<Methods> PlanSoftmax(Planner& planner, const Node& node);

// What they share.

// Bounds on a window's taps, strides and dilations, and on its padding. They keep positions within
// 32 bits, and a work-item short.
inline constexpr int64_t kMostWindowExtent = 1 << 14;
inline constexpr int64_t kMostPadding = 1 << 28;

struct Sweeps {
  Sweep y;
  Sweep x;
};
// A window of fewer than two axes gets leading ones.
absl::StatusOr<Sweeps> SweepsOf(Window window);

// The fold of a Reduce operator that has a kernel.
std::optional<Fold> FoldOf(std::string_view op);

Function FunctionOf(Activation::Kind kind);

}  // namespace nnmux::opencl
