// Kernels whose input 1 holds weights that must be packed before use.
#pragma once

#include <memory>

#include "graph/ops/dense_fused.h"
#include "kernels/dense/matrix.h"
#include "kernels/kernel.h"

namespace nnmux {

// An estimate, for each float.
inline constexpr double kPackingNanoseconds = 0.15;

// Where a task finds the packed weights.
struct PackedWeights {
  const float* For(const Task& task) const { return constant ? data : task.scratch<float>(); }

  bool constant = false;
  const float* data = nullptr;
};

// One algorithm, set up for one shape of weights.
class Method {
 public:
  virtual ~Method() = default;

  // In floats.
  virtual int64_t packed_size() const = 0;
  // Packing is cut into this many independent parts.
  virtual int64_t parts() const = 0;
  virtual void Pack(const float* weights, int64_t part, float* packed) const = 0;

  // As Kernel::Resize, but the steps may not point into this object. Only a method for constant
  // weights may ask for scratch memory. Outputs are written once and never read.
  virtual absl::StatusOr<Work> Plan(const Node& node, const Environment& environment,
                                    PackedWeights weights) const = 0;
};

// Called once the weights' shape is known, which may be before the node's shape rule has run.
using ChooseMethod = absl::StatusOr<std::unique_ptr<Method>> (*)(const Node& node,
                                                                 bool constant_weights);

// Packs constant weights now, and others in the first step of each run.
absl::StatusOr<std::shared_ptr<const Kernel>> PrepareWithMethod(const Node& node,
                                                                ChooseMethod choose);

// `pointer + offset`, or null for null.
inline const float* OffsetIfPresent(const float* pointer, int64_t offset) {
  return pointer != nullptr ? pointer + offset : nullptr;
}

}  // namespace nnmux
