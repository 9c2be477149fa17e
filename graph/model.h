#pragma once

#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "graph/graph.h"

namespace nnmux {

struct Dimension {
  static constexpr int64_t kDynamic = -1;

  int64_t extent = kDynamic;
  std::string name;  // Such as "batch"; may be empty.
};

// An input or output as the model declares it.
struct Port {
  std::string name;
  ElementType type = ElementType::kUndefined;
  // Empty if even the rank is unknown. An output's are only the model's claim.
  std::optional<std::vector<Dimension>> dimensions;
  // real = scale * (stored - zero_point). A scale of 0 means that the model states none.
  float scale = 0;
  int32_t zero_point = 0;
};

// An imported model. `inputs` and `outputs` match the graph's, in order.
struct Model {
  std::string format;  // "onnx" or "tflite".
  Graph graph;
  std::vector<Port> inputs;
  std::vector<Port> outputs;
  std::vector<std::pair<std::string, std::string>> metadata;
};

}  // namespace nnmux
