#pragma once

#include "backends/ops/native/node.h"

namespace nnmux::ops {

// A node of a native plugin, from its init to its destroy.
class NativeInstance : public NodeInstance {
 public:
  // `op` must outlive it.
  NativeInstance(const nnmux_op& op, std::unique_ptr<NativeNode> node)
      : op_(op), node_(std::move(node)) {}
  ~NativeInstance() override;

  // Calls init and prepare. What they ask for is allocated in the first Compute().
  virtual absl::Status SetUp(const OpCall& call);
  absl::Status Compute(const OpCall& call, Request& request) override;
  size_t kept_bytes() const override { return scratch_bytes_; }

 protected:
  const nnmux_op& op() const { return op_; }
  const NativeNode& node() const { return *node_; }
  size_t scratch_bytes() const { return scratch_bytes_; }

 private:
  const nnmux_op& op_;
  const std::unique_ptr<NativeNode> node_;
  bool is_initialised_ = false;
  size_t scratch_bytes_ = 0;
  AlignedBytes scratch_;
};

}  // namespace nnmux::ops
