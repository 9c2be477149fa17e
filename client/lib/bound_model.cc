#include "client/lib/bound_model.h"

namespace nnmux::client {

BoundModel::BoundModel(const Connection& connection, std::vector<PlannedOutput> planned,
                       std::vector<FrameMapping> mappings)
    : planned_(std::move(planned)),
      mappings_(std::move(mappings)),
      outputs_(planned_),
      connection_(connection) {}

absl::Status BoundModel::Busy(State found) {
  return absl::FailedPreconditionError(
      found == State::kInCall ? "another thread is running or waiting on this binding"
      : found == State::kIdle
          ? "no run has been submitted on this binding"
          : "this binding's submitted run has not been collected by nnmux_wait");
}

absl::Status BoundModel::CheckPredecessor(const BoundModel& after) const {
  if (&after != this && &after.connection_ == &connection_) return absl::OkStatus();
  return Invalid("options.after must be another binding of the same client");
}

absl::Status BoundModel::NoPredecessor() {
  return absl::FailedPreconditionError("options.after has no run to wait for; submit it first");
}

absl::StatusOr<PlannedOutput> BoundModel::output(size_t index) const {
  const std::lock_guard lock(mutex_);
  if (index < outputs_.size()) return outputs_[index];
  return Invalid("there is no output ", index, "; the model has ", outputs_.size());
}

nnmux_times BoundModel::times() const {
  const std::lock_guard lock(mutex_);
  return times_;
}

}  // namespace nnmux::client
