// A model that only its vendor's runtime can read, as a graph of one node.
#pragma once

#include <map>
#include <string>
#include <utility>
#include <vector>

#include "graph/model.h"

namespace nnmux {

// What the runtime says of it. A port's type must be defined.
struct OpaqueFacts {
  std::vector<Port> inputs;
  std::vector<Port> outputs;
  std::vector<std::pair<std::string, std::string>> metadata;
};

struct OpaqueModel {
  struct File {
    std::string name;  // With no folder. An upload's is "model." and the format.
    Tensor bytes;
  };

  // The model that `graph` stands for. UNIMPLEMENTED if it is any other graph, or of another
  // format.
  static absl::StatusOr<OpaqueModel> Of(const Graph& graph, std::string_view format);

  // The graph's inputs and outputs are the ports, in order and with their names. Those with no
  // dynamic dimension have shapes.
  Graph ToGraph(const OpaqueFacts& ports = {}) const;

  std::string format;  // "rknn", "dlc" or "nnstreamer".
  std::vector<File> files;
  // The administrator's, from the table in a named model's settings that has the backend's name. A
  // list's items are joined by newlines. An upload has none.
  std::map<std::string, std::string> settings;
};

}  // namespace nnmux
