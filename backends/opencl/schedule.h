// A graph with known shapes, ready to be submitted to the device.
#pragma once

#include <atomic>

#include "backends/opencl/programs.h"

namespace nnmux::opencl {

// A Launch, built and sized for the device.
struct Dispatch {
  // How long one work-group adds to the launch: a guess at first, and then as any run last timed
  // it.
  double group_nanoseconds() const {
    return std::atomic_ref(estimate).load(std::memory_order_relaxed);
  }
  void Learn(int64_t nanoseconds, int64_t timed_groups) const;

  const Program* program = nullptr;
  std::string arguments;
  std::vector<Place> places;
  int items = 0;
  int group = 1;
  int64_t groups = 0;
  mutable float estimate = 1;
};

// What the host and the device spend on a launch, however small.
inline constexpr double kLaunchNanoseconds = 5000;

// One node, by one of its methods.
struct Operation {
  // UNIMPLEMENTED if the device's work-groups are too small for the method.
  static absl::StatusOr<Operation> Of(const Method& method, Programs& programs,
                                      const Traits& traits);
  double nanoseconds() const;

  std::string method;
  std::vector<Dispatch> dispatches;
  size_t scratch_bytes = 0;
};

struct Schedule {
  // Where an input or output lies if its buffer cannot be imported.
  struct Port {
    size_t offset = 0;
    size_t bytes = 0;
  };

  size_t arena_bytes() const { return tensor_bytes + scratch_bytes; }

  std::vector<Port> ports;  // The inputs, and then the outputs.
  size_t input_count = 0;
  std::vector<std::optional<Shape>> output_shapes;
  std::vector<Operation> operations;
  std::vector<StepReport> reports;  // One for each operation.
  std::vector<std::shared_ptr<const Memory>> weights;
  Memory tables;
  // The arena holds the tensors, and then the scratch memory.
  size_t tensor_bytes = 0;
  size_t scratch_bytes = 0;
  // Counted through std::atomic_ref.
  alignas(8) mutable uint64_t runs = 0;
};

}  // namespace nnmux::opencl
