#pragma once

#include <condition_variable>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <set>
#include <string>
#include <vector>

#include "daemon/config/config.h"
#include "daemon/core/side_threads.h"
#include "daemon/models/compiled_model.h"
#include "shm/sealed_file.h"

namespace nnmux {

class ModelKeeper;
class ModelVersion;

// Compiles each distinct model once, and keeps it for as long as anyone holds it, suspended while
// it is not wanted. The only way to a model is to present its bytes. Thread-safe.
class ModelStore {
 public:
  // Gives an external weights file, by the name that the model has for it.
  using FileSource = std::function<absl::StatusOr<SealedFile>(const std::string& location)>;

  ModelStore(const Backend& cpu, SideThreads& side_threads);
  // No execution of any model may be left.
  ~ModelStore();

  // At start-up and on each reload.
  void Configure(const ModelsConfig& config);

  // `devices` is empty, a device's name, or a list of them in order of preference. The first
  // checks only the names.
  static absl::Status CheckDevices(std::string_view devices);
  absl::StatusOr<const Backend*> ChooseBackend(std::string_view devices) const;

  // Takes long, and may wait for another thread that is loading the same model. The work is done on
  // a side thread, at `payer`'s cost; so is `external_files`, which may wait on a client.
  absl::StatusOr<std::shared_ptr<const CompiledModel>> Load(SealedFile file, const Backend& backend,
                                                            const FileSource& external_files,
                                                            std::shared_ptr<TimeAccount> payer);

  // The two halves of Load(), for models with a name. The first runs where it is called.
  absl::StatusOr<std::shared_ptr<ModelVersion>> LoadVersion(SealedFile file, const Backend& backend,
                                                            const FileSource& external_files);
  std::shared_ptr<const CompiledModel> Serve(std::shared_ptr<ModelVersion> version,
                                             std::shared_ptr<ModelHistory> history,
                                             std::shared_ptr<TimeAccount> payer);

  const ModelCounts& counts() const;
  // Of the compiled weights of all models that are not suspended.
  uint64_t resident_bytes() const;

  ModelKeeper& keeper() { return *keeper_; }
  SideThreads& side_threads() { return side_threads_; }

 private:
  class Claim;

  const Backend& cpu_;
  SideThreads& side_threads_;
  const std::unique_ptr<ModelKeeper> keeper_;
  std::mutex mutex_;
  std::condition_variable claim_ended_;
  std::set<std::string> claimed_;
  std::map<std::string, std::weak_ptr<ModelVersion>> versions_;
};

}  // namespace nnmux
