#pragma once

#include <map>
#include <memory>
#include <string>
#include <vector>

#include "kernels/kernel.h"

namespace nnmux {

// One way to compute an operator on the CPU.
struct Creator {
  // As NodeSpec::op, so with its domain.
  std::string op;
  // The types of input 0 that it takes; empty for any.
  std::vector<ElementType> types;
  // The versions of the operator's domain that it takes. Built-in operators are always in their
  // newest form.
  int oldest_version = 1;
  int newest_version = kNewestOpset;

  // Optional. Says, as UNIMPLEMENTED, why it declines a node. Shapes may be unknown.
  absl::Status (*check)(const Node& node) = nullptr;

  // A kernel with nothing to prepare gives only `resize`, which is Kernel::Resize. Others give
  // `prepare`, which must not rely on any shape but those of constants.
  absl::StatusOr<Work> (*resize)(const Node& node, const Environment& environment) = nullptr;
  absl::StatusOr<std::shared_ptr<const Kernel>> (*prepare)(const Node& node) = nullptr;
};

// Filled at start-up, and then only read, from any thread.
class Registry {
 public:
  // All the built-in kernels.
  static const Registry& Builtin();

  // Creators of one operator are tried in the order in which they were added.
  void Add(Creator creator);

  // The creator that takes `node`, or why none does. Errors name the node.
  absl::StatusOr<const Creator*> Find(const Node& node) const;
  // The node's kernel if it has been prepared, else a new one.
  absl::StatusOr<std::shared_ptr<const Kernel>> Prepare(const Node& node) const;

  // Computes a node on this thread: an Evaluator for graph/builder.h.
  absl::StatusOr<std::vector<Tensor>> Evaluate(const Node& node) const;

 private:
  std::map<std::string, std::vector<Creator>, std::less<>> creators_;
};

// Whether the node has no output element, and so nothing to compute.
bool HasOnlyEmptyOutputs(const Node& node);

// How many entries Task::inputs has: the optional inputs that are left out count too.
size_t InputSlots(const Node& node);

// The built-in kernels, by family, as in graph/ops/families.h.
void AddDenseKernels(Registry& registry);
void AddMathKernels(Registry& registry);
void AddMovementKernels(Registry& registry);
void AddQuantizedKernels(Registry& registry);
void AddRecurrentKernels(Registry& registry);
void AddSpatialKernels(Registry& registry);

}  // namespace nnmux
