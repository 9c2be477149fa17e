// A binding's buffers as the tensors of inline calls.
#pragma once

#include <span>
#include <vector>

#include "client/lib/binding_spec.h"

namespace nnmux::client {

class InlineRegions {
 public:
  // Checks that each region lies in its buffer.
  static absl::StatusOr<InlineRegions> Of(const BindingSpec& spec);

  // As Plan and Infer take them.
  const std::vector<TensorSpec>& tensors() const { return tensors_; }
  // Finds each output's region, and checks that all are large enough. Before the calls below.
  absl::Status Fit(const Planned& plan);

  // The result points into the buffers, or for a frame that lies in several, into this.
  Inputs Gather();
  // OUT_OF_RANGE, with nothing written, if an output does not fit.
  absl::Status Scatter(std::span<const Output> outputs) const;
  // Each dma-buf's CPU access must be open around those two, and the call between them.
  absl::Status BeginAccess() const;
  void EndAccess() const;

 private:
  absl::Status Arrange(std::span<const PlannedOutput> outputs);
  absl::Status CheckOverlaps() const;

  std::vector<Region> inputs_;
  std::vector<Region> outputs_;  // In the model's order, after Fit().
  std::vector<TensorSpec> tensors_;
  std::vector<size_t> input_bytes_;
  std::vector<std::vector<std::byte>> joined_;
  std::vector<std::pair<int, bool>> dma_bufs_;  // Each fd, and whether it is written.
};

}  // namespace nnmux::client
