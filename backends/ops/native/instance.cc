#include "backends/ops/native/instance.h"

#include "backends/ops/guarded.h"

namespace nnmux::ops {

NativeInstance::~NativeInstance() {
  if (!is_initialised_ || op_.destroy == nullptr) return;
  Guarded([&] {
    op_.destroy(node_.get());
    return absl::OkStatus();
  }).IgnoreError();
}

absl::Status NativeInstance::SetUp(const OpCall& call) {
  node_->SetInputShapes(call);
  node_->SetOutputShapes(call);
  // An attribute of the wrong kind fails an init that has itself succeeded, and owns something.
  const absl::Status initialised = node_->Call("init", op_.init);
  is_initialised_ = node_->returned() == NNMUX_OK;
  NNMUX_RETURN_IF_ERROR(initialised);
  NNMUX_RETURN_IF_ERROR(node_->Call("prepare", op_.prepare));
  if (node_->scratch_bytes > kMaxTensorBytes) {
    return OverLimit("prepare: scratch_bytes is ", node_->scratch_bytes, ", over the limit of ",
                     kMaxTensorBytes >> 30, " GiB");
  }
  scratch_bytes_ = node_->scratch_bytes;
  return absl::OkStatus();
}

absl::Status NativeInstance::Compute(const OpCall& call, Request& request) {
  if (scratch_.size() < scratch_bytes_) {
    NNMUX_ASSIGN_OR_RETURN(scratch_, AlignedBytes::Allocate(scratch_bytes_));
    node_->scratch = scratch_.data();
  }
  node_->SetData(call);
  return node_->Call("compute", op_.compute, &request);
}

}  // namespace nnmux::ops
