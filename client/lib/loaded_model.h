#pragma once

#include <memory>
#include <mutex>
#include <string>
#include <vector>

#include "client/lib/workspace.h"
#include "shm/sealed_file.h"

namespace nnmux::client {

// Thread-safe.
class LoadedModel {
 public:
  // `options` has the device and label. `path` is where the file came from, or empty if it has no
  // folder in which external weights could lie.
  static absl::StatusOr<std::unique_ptr<LoadedModel>> FromFile(
      const std::shared_ptr<Connection>& connection, LoadSpec options, const SealedFile& file,
      const std::string& path);
  static absl::StatusOr<std::unique_ptr<LoadedModel>> Load(
      const std::shared_ptr<Connection>& connection, const LoadSpec& spec);

  absl::StatusOr<std::vector<Output>> Infer(const Inputs& inputs);

  // Calls a method of Control on this model.
  template <typename Method, typename... Arguments>
  auto Call(Method method, const Arguments&... arguments) const {
    return remote_->connection()->Call(method, remote_->handle(), arguments...);
  }

  const std::shared_ptr<const Remote>& remote() const { return remote_; }
  const nnmux_model_info& info() const { return info_->get(); }

 private:
  LoadedModel(const std::shared_ptr<Connection>& connection, Loaded loaded)
      : remote_(std::make_shared<Remote>(connection, loaded.model)),
        info_(std::move(loaded.info)) {}

  const std::shared_ptr<const Remote> remote_;
  const std::unique_ptr<const ModelInfo> info_;
  std::mutex mutex_;
  std::vector<std::unique_ptr<Workspace>>
      idle_workspaces_;  // One for each thread that ran at once.
};

}  // namespace nnmux::client
