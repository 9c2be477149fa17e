#pragma once

#include <memory>
#include <string>

#include "client/lib/stream.h"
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

  // For calls that name no stream. It is a real one only if the model has state of its own.
  Stream& own_stream() const { return *own_stream_; }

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
  std::unique_ptr<Stream> own_stream_ = std::make_unique<Stream>(remote_);
};

}  // namespace nnmux::client
