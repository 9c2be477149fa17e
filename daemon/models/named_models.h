#pragma once

#include <map>
#include <memory>
#include <mutex>
#include <string>
#include <vector>

#include "daemon/models/model_store.h"

namespace nnmux {

// The models in the daemon's own folder. Each is loaded when it is first asked for, and then stays.
// Thread-safe once Configure() has returned.
class NamedModels {
 public:
  explicit NamedModels(ModelStore& store) : store_(store) {}

  // Lists the folder's .onnx and .tflite files. A client's text is only ever compared with these.
  absl::Status Configure(const ModelsConfig& config);

  // May take as long as a load.
  absl::StatusOr<std::shared_ptr<const CompiledModel>> Get(const std::string& name);

  // Every name, with its model or null if that is not loaded.
  std::map<std::string, std::shared_ptr<const CompiledModel>> List() const;

 private:
  struct Entry {
    std::vector<std::string> paths;  // More than one if the name is ambiguous.
    std::shared_ptr<const CompiledModel> model;
  };

  ModelStore& store_;
  std::map<std::string, Entry> entries_;
  mutable std::mutex mutex_;  // Guards each entry's model.
};

}  // namespace nnmux
