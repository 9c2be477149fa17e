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
#include "daemon/models/model_files.h"

namespace nnmux {

class Devices;
class ModelKeeper;
class ModelVersion;
struct DeviceChoice;

// Compiles each distinct model once, and keeps it for as long as anyone holds it, suspended while
// it is not wanted. The only way to a model is to present its bytes. Thread-safe.
class ModelStore {
 public:
  ModelStore(const Devices& devices, SideThreads& side_threads);
  // No execution of any model may be left.
  ~ModelStore();

  // At start-up and on each reload.
  void Configure(const ModelsConfig& config);

  // Takes long, and may wait for another thread that is loading the same model. The work is done on
  // a side thread, at `payer`'s cost; so is `external_files`, which may wait on a client.
  absl::StatusOr<std::shared_ptr<const CompiledModel>> Load(ModelFiles files,
                                                            const DeviceChoice& choice,
                                                            const FileSource& external_files,
                                                            std::shared_ptr<TimeAccount> payer);
  // The named model itself if it runs where `choice` asks. Otherwise a load of the files that it
  // has now, which does not follow its reloads.
  absl::StatusOr<std::shared_ptr<const CompiledModel>> LoadElsewhere(
      std::shared_ptr<const CompiledModel> named, const DeviceChoice& choice,
      std::shared_ptr<TimeAccount> payer);

  // The two halves of Load(), for models with a name. The first runs where it is called.
  absl::StatusOr<std::shared_ptr<ModelVersion>> LoadVersion(
      ModelFiles files, DeviceChoice choice, const FileSource& external_files,
      std::shared_ptr<TimeAccount> payer = nullptr);
  std::shared_ptr<CompiledModel> Serve(std::shared_ptr<ModelVersion> version,
                                       std::shared_ptr<ModelHistory> history,
                                       std::shared_ptr<TimeAccount> payer);

  const ModelCounts& counts() const;
  // Of the compiled weights of all models that are not suspended.
  uint64_t resident_bytes() const;

  const Devices& devices() const { return devices_; }
  ModelKeeper& keeper() { return *keeper_; }
  SideThreads& side_threads() { return side_threads_; }

 private:
  class Claim;
  class Upload;

  const Devices& devices_;
  SideThreads& side_threads_;
  const std::unique_ptr<ModelKeeper> keeper_;
  std::mutex mutex_;
  std::condition_variable claim_ended_;
  std::set<std::string> claimed_;
  std::multiset<size_t> upload_sizes_;
  std::map<std::string, std::weak_ptr<ModelVersion>> versions_;
};

}  // namespace nnmux
