#pragma once

#include <condition_variable>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <set>
#include <string>
#include <vector>

#include "backends/backend.h"
#include "daemon/config/config.h"
#include "daemon/core/side_threads.h"
#include "daemon/monitor/run_stats.h"
#include "graph/model.h"
#include "shm/sealed_file.h"

namespace nnmux {

// A model as the daemon serves it. The names in its ports are printable UTF-8.
struct CompiledModel {
  std::string digest;
  std::string format;
  std::string device;
  std::vector<Port> inputs;
  std::vector<Port> outputs;
  std::vector<std::pair<std::string, std::string>> metadata;
  std::shared_ptr<const Executable> executable;
  // What it was compiled from: the model's file, and then its external weights.
  std::vector<SealedFile> files;
  mutable RunStats stats;

  size_t FileBytes() const;
};

// Compiles each distinct model once, and keeps it for as long as anyone holds it. The only way to a
// model is to present its bytes. Thread-safe.
class ModelStore {
 public:
  // Gives an external weights file, by the name that the model has for it. May wait on a client.
  using FileSource = std::function<absl::StatusOr<SealedFile>(const std::string& location)>;

  ModelStore(const Backend& cpu, SideThreads& side_threads)
      : cpu_(cpu), side_threads_(side_threads) {}

  // At start-up and on each reload.
  void Configure(const ModelsConfig& /*config*/) {}

  // `devices` is empty, a device's name, or a list of them in order of preference.
  absl::StatusOr<const Backend*> ChooseBackend(std::string_view devices) const;

  // Takes long, and may wait for another thread that is loading the same model.
  absl::StatusOr<std::shared_ptr<const CompiledModel>> Load(SealedFile file, const Backend& backend,
                                                            const FileSource& external_files);

 private:
  class Claim;

  const Backend& cpu_;
  SideThreads& side_threads_;
  std::mutex mutex_;
  std::condition_variable claim_ended_;
  std::set<std::string> claimed_;
  std::map<std::string, std::weak_ptr<const CompiledModel>> models_;
};

}  // namespace nnmux
