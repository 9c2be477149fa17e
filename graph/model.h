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

// A value that a model keeps from one run to the next, such as a TFLite variable.
struct ModelState {
  std::string name;
  // Its type and shape hold for every run. A run that computes another shape must be failed.
  Tensor initial;
};

// An imported model. The graph's inputs are `inputs` and then `states`, and its outputs are
// `outputs` and then the next values of `states`.
struct Model {
  std::string format;  // "onnx" or "tflite".
  Graph graph;
  std::vector<Port> inputs;
  std::vector<Port> outputs;
  std::vector<ModelState> states;
  std::vector<std::pair<std::string, std::string>> metadata;
};

}  // namespace nnmux
