#include "client/lib/loaded_model.h"

namespace nnmux::client {

absl::StatusOr<std::unique_ptr<LoadedModel>> LoadedModel::FromFile(
    const std::shared_ptr<Connection>& connection, LoadSpec options, const SealedFile& file,
    const std::string& path) {
  Handle last_sent = 0;
  const auto send = [&](const SealedFile& sealed) -> absl::StatusOr<Handle> {
    NNMUX_ASSIGN_OR_RETURN(last_sent, connection->SendFd(channel::Kind::kAddFile, sealed.fd()));
    return last_sent;
  };
  NNMUX_ASSIGN_OR_RETURN(options.file, send(file));
  options.send_file = [&](const std::string& location) -> absl::StatusOr<Handle> {
    if (path.empty()) {
      return Invalid("a model loaded from bytes has no folder for ", Quoted(location),
                     " to be in; load it from its file");
    }
    NNMUX_ASSIGN_OR_RETURN(const SealedFile weights, SealedFile::CopyExternalFile(path, location));
    return send(weights);
  };
  auto model = Load(connection, options);
  // A call that was refused at the door has not used the handle up.
  if (!model.ok()) connection->Call(&Control::Release, last_sent).IgnoreError();
  return model;
}

absl::StatusOr<std::unique_ptr<LoadedModel>> LoadedModel::Load(
    const std::shared_ptr<Connection>& connection, const LoadSpec& spec) {
  NNMUX_ASSIGN_OR_RETURN(Loaded loaded, connection->Call(&Control::Load, spec));
  const bool stateful = loaded.stateful;
  std::unique_ptr<LoadedModel> model(new LoadedModel(connection, std::move(loaded)));
  if (stateful) {
    // Any number of threads may call at once.
    NNMUX_ASSIGN_OR_RETURN(model->own_stream_,
                           Stream::Open(model->remote_, {.queue_limit = ring::kSlots}));
  }
  return model;
}

}  // namespace nnmux::client
