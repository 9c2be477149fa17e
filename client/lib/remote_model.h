#pragma once

#include <map>
#include <memory>
#include <optional>
#include <string>

#include "client/lib/remote.h"
#include "shm/sealed_file.h"

namespace nnmux::client {

// A model in the daemon: a named one, or an upload whose bytes this keeps for the next daemon.
class RemoteModel final : public Remote {
 public:
  // `spec` has the device and label. `path` is where the file came from, or empty if it has no
  // folder in which external weights could lie.
  static absl::StatusOr<std::shared_ptr<RemoteModel>> Upload(std::shared_ptr<Connection> connection,
                                                             LoadSpec spec, const SealedFile& file,
                                                             const std::string& path);
  static absl::StatusOr<std::shared_ptr<RemoteModel>> Named(std::shared_ptr<Connection> connection,
                                                            LoadSpec spec);

  // As at the first load.
  const nnmux_model_info& info() const { return info_->get(); }
  bool stateful() const { return stateful_; }
  // The name by which any node of a remote endpoint runs it without a session, or empty.
  const std::string& balanced_name() const { return balanced_name_; }

 private:
  using WeightsSource = std::function<absl::StatusOr<SealedFile>(const std::string& location)>;

  // Sealed copies, which no change on the disk can reach. They are held by mappings that are not
  // touched, which add nothing to the resident size and, unlike fds, are not scarce.
  struct Files {
    std::optional<Mapping> model;
    std::map<std::string, Mapping> weights;  // By the model's names for them.
  };

  RemoteModel(std::shared_ptr<Connection> connection, LoadSpec spec)
      : Remote(std::move(connection), "model"), spec_(std::move(spec)) {}

  absl::StatusOr<Handle> Create(const std::shared_ptr<Session>& session) override;
  absl::StatusOr<Handle> Send(Session& session, const SealedFile& file,
                              const WeightsSource& weights);
  absl::StatusOr<Handle> SendBytes(Session& session, const SealedFile& file,
                                   const WeightsSource& weights);
  // Refuses a model that is not like the first.
  absl::StatusOr<Handle> Load(Session& session, const LoadSpec& spec);
  void ShareDaemonsCopy(Session& session, Handle model);

  const LoadSpec spec_;
  std::string balanced_name_;
  Files files_;
  std::unique_ptr<const ModelInfo> info_;
  bool stateful_ = false;
};

}  // namespace nnmux::client
