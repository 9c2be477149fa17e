#pragma once

#include <memory>
#include <mutex>
#include <vector>

#include "client/lib/workspace.h"

namespace nnmux::client {

// A stream in the daemon, or a model outside any, with what it takes to run it in one call.
// Thread-safe.
class Stream {
 public:
  static absl::StatusOr<std::unique_ptr<Stream>> Open(std::shared_ptr<RemoteModel> model,
                                                      StreamSpec spec);
  // For calls on a model that name no stream. It is a real one only if the model has a state.
  static absl::StatusOr<std::unique_ptr<Stream>> OwnOf(
      absl::StatusOr<std::shared_ptr<RemoteModel>> model);

  // Without `remote`, its runs are independent of each other.
  Stream(std::shared_ptr<RemoteModel> model, std::shared_ptr<RemoteStream> remote)
      : model_(std::move(model)), remote_(std::move(remote)) {}

  absl::StatusOr<Answer> Infer(const Inputs& inputs, nnmux_priority priority, int64_t deadline_ns);
  absl::StatusOr<Answer> InferInline(const Inputs& inputs, nnmux_priority priority,
                                     int64_t deadline_ns);
  absl::Status Reset() { return remote_ ? remote_->Reset() : absl::OkStatus(); }

  const std::shared_ptr<RemoteModel>& model() const { return model_; }
  const std::shared_ptr<RemoteStream>& remote() const { return remote_; }

 private:
  const std::shared_ptr<RemoteModel> model_;
  const std::shared_ptr<RemoteStream> remote_;
  std::mutex mutex_;
  // One for each thread that ran at once.
  std::vector<std::unique_ptr<Workspace>> idle_workspaces_;
};

}  // namespace nnmux::client
