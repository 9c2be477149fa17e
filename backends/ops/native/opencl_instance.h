#pragma once

#include <array>

#include "backends/ops/gpu.h"
#include "backends/ops/native/instance.h"

namespace nnmux::ops {

// Runs the operator's kernel in place of its compute, on copies of the tensors.
class OpenClInstance final : public NativeInstance {
 public:
  OpenClInstance(const nnmux_op& op, std::unique_ptr<NativeNode> node, const Gpu& gpu)
      : NativeInstance(op, std::move(node)), gpu_(gpu) {}

  absl::Status SetUp(const OpCall& call) override;
  absl::Status Compute(const OpCall& call, Request& request) override;
  size_t kept_bytes() const override { return device_bytes_; }

 private:
  absl::Status SetWorkSize(const OpCall& call);
  absl::Status SetArguments(size_t buffer_count);
  absl::Status Allocate(const OpCall& call);
  absl::Status Enqueue(const OpCall& call, cl_command_queue queue);

  const Gpu& gpu_;
  opencl::Owned<cl_kernel> kernel_;
  cl_uint dimensions_ = 1;
  std::array<size_t, 3> global_size_{};
  std::array<size_t, 3> local_size_{};
  size_t device_bytes_ = 0;
  // The inputs', the outputs' and the scratch memory; empty until the first Compute().
  std::vector<opencl::Memory> buffers_;
};

}  // namespace nnmux::ops
