#pragma once

#include <atomic>
#include <memory>
#include <string>
#include <vector>

#include "backends/backend.h"
#include "graph/model.h"

namespace nnmux {

class ModelProxy;
struct Placement;

// What a client can know of a model. The names in its ports are printable UTF-8.
struct ModelInterface {
  std::string digest;
  std::string format;
  std::string device;  // Those that it uses, such as "opencl,cpu".
  std::shared_ptr<const Placement> placement;
  std::vector<Port> inputs;
  std::vector<Port> outputs;
  std::vector<ModelState> states;  // The executable has them after the inputs, and the outputs.
  std::vector<std::pair<std::string, std::string>> metadata;
};

// What outlasts reloads and suspensions. There is one for each name in the models folder, and one
// for each distinct model that clients have uploaded.
struct ModelHistory {
  const std::string name;  // Empty for an uploaded model.
  std::atomic<int64_t> reloads = 0;
  std::atomic<int64_t> wakes = 0;
};

// Over all models, since the daemon started.
struct ModelCounts {
  std::atomic<int64_t> loads = 0;  // Uploads, and first loads of a name.
  std::atomic<int64_t> failed_loads = 0;
  std::atomic<int64_t> reloads = 0;
  std::atomic<int64_t> failed_reloads = 0;
  std::atomic<int64_t> suspensions = 0;
  std::atomic<int64_t> wakes = 0;
};

// How a model stands at one moment.
struct ModelCondition {
  std::string digest;
  bool suspended = false;
  bool pinned = false;
  size_t resident_bytes = 0;  // Of compiled weights; 0 while suspended.
  size_t file_bytes = 0;      // Of the daemon's sealed copy.
};

// A model as one load gave it. Its executable stays usable through suspensions, and may move on to
// a new version with the same ports; the digest and the metadata here stay those of the load.
struct CompiledModel : ModelInterface {
  CompiledModel(ModelInterface interface, std::shared_ptr<ModelProxy> served,
                std::shared_ptr<ModelHistory> record);

  ModelCondition condition() const;
  size_t FileBytes() const { return condition().file_bytes; }

  const std::shared_ptr<ModelProxy> proxy;
  // The proxy. The loader pays for planning and waking.
  const std::shared_ptr<const Executable> executable;
  const std::shared_ptr<ModelHistory> history;
  // Why devices that the load asked for are not on this machine.
  std::vector<std::string> device_notes;
};

}  // namespace nnmux
