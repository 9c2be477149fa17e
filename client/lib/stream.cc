#include "client/lib/stream.h"

namespace nnmux::client {

absl::StatusOr<std::unique_ptr<Stream>> Stream::Open(std::shared_ptr<const Remote> model,
                                                     const StreamSpec& spec) {
  const std::shared_ptr<Connection> connection = model->connection();
  NNMUX_ASSIGN_OR_RETURN(const Handle handle,
                         connection->Call(&Control::OpenStream, model->handle(), spec));
  return std::make_unique<Stream>(std::move(model), std::make_shared<Remote>(connection, handle));
}

absl::StatusOr<Answer> Stream::Infer(const Inputs& inputs, nnmux_priority priority,
                                     int64_t deadline_ns) {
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
  const Route route = {remote_ ? remote_->handle() : 0, priority};
  return model_->connection()->Call(&Control::Infer, model_->handle(), inputs, route, deadline_ns);
}

}  // namespace nnmux::client
