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
  static absl::StatusOr<std::unique_ptr<Stream>> Open(std::shared_ptr<const Remote> model,
                                                      const StreamSpec& spec);
  // Without `remote`, its runs are independent of each other.
  explicit Stream(std::shared_ptr<const Remote> model,
                  std::shared_ptr<const Remote> remote = nullptr)
      : model_(std::move(model)), remote_(std::move(remote)) {}

  absl::StatusOr<Answer> Infer(const Inputs& inputs, nnmux_priority priority, int64_t deadline_ns);
  absl::StatusOr<Answer> InferInline(const Inputs& inputs, nnmux_priority priority,
                                     int64_t deadline_ns);

  const std::shared_ptr<const Remote>& model() const { return model_; }
  const std::shared_ptr<const Remote>& remote() const { return remote_; }

 private:
  const std::shared_ptr<const Remote> model_;
  const std::shared_ptr<const Remote> remote_;
  std::mutex mutex_;
  // One for each thread that ran at once.
  std::vector<std::unique_ptr<Workspace>> idle_workspaces_;
};

}  // namespace nnmux::client
