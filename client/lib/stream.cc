#include "client/lib/stream.h"

namespace nnmux::client {

absl::StatusOr<std::unique_ptr<Stream>> Stream::Open(std::shared_ptr<RemoteModel> model,
                                                     StreamSpec spec) {
  NNMUX_ASSIGN_OR_RETURN(auto remote,
                         RemoteStream::Open(model, std::move(spec), "nnmux_stream_reset"));
  return std::make_unique<Stream>(std::move(model), std::move(remote));
}

absl::StatusOr<std::unique_ptr<Stream>> Stream::OwnOf(
    absl::StatusOr<std::shared_ptr<RemoteModel>> model) {
  NNMUX_RETURN_IF_ERROR(model.status());
  std::shared_ptr<RemoteStream> remote;
  if ((*model)->stateful()) {
    // Any number of threads may call at once.
    NNMUX_ASSIGN_OR_RETURN(
        remote, RemoteStream::Open(*model, {.queue_limit = ring::kSlots}, "nnmux_model_reset"));
  }
  return std::make_unique<Stream>(*std::move(model), std::move(remote));
}

absl::StatusOr<Answer> Stream::Infer(const Inputs& inputs, nnmux_priority priority,
                                     int64_t deadline_ns) {
  if (model_->connection()->is_remote()) return InferInline(inputs, priority, deadline_ns);
  std::unique_ptr<Workspace> workspace;
  if (const std::lock_guard lock(mutex_); !idle_workspaces_.empty()) {
    workspace = std::move(idle_workspaces_.back());
    idle_workspaces_.pop_back();
  }
  if (!workspace) workspace = std::make_unique<Workspace>(model_, remote_);
  absl::StatusOr<Answer> answer = workspace->Infer(inputs, priority, deadline_ns);
  const std::lock_guard lock(mutex_);
  idle_workspaces_.push_back(std::move(workspace));
  return answer;
}

absl::StatusOr<Answer> Stream::InferInline(const Inputs& inputs, nnmux_priority priority,
                                           int64_t deadline_ns) {
  return client::InferInline(*model_, remote_.get(), inputs, priority, deadline_ns);
}

}  // namespace nnmux::client
