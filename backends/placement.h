// Compiling one graph for several backends.
#pragma once

#include <memory>
#include <span>
#include <string>
#include <vector>

#include "backends/backend.h"
#include "backends/offload.h"

namespace nnmux {

// Where a model's nodes went, and why.
struct Placement {
  struct Entry {
    std::string name;
    std::string op;
    std::string device;
    std::string reason;  // Why it is not on an earlier choice; empty on the first.
  };

  // "opencl,cpu": those that it uses, in order of preference.
  std::string DeviceList() const;

  std::vector<std::string> devices;
  size_t partitions = 1;
  // In the order in which they run. Empty if the first choice took them all.
  std::vector<Entry> nodes;
  std::vector<std::string> notes;  // About whole devices.
};

struct PlacedExecutable {
  std::shared_ptr<const Executable> executable;
  Placement placement;
};

// Compiles a graph that has had the neutral rewrites for `backends` in order of preference. One
// that fails to is left out, as long as the others can take its nodes. UNIMPLEMENTED names a node
// that none takes, with each one's reason.
absl::StatusOr<PlacedExecutable> Place(const Graph& graph, std::span<const Backend* const> backends,
                                       const OffloadPlanning& offload);

}  // namespace nnmux
