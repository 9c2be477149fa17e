// Writes TFLite files of one subgraph, and checks nothing.
#pragma once

#include <string>
#include <vector>

#include "graph/import/tflite_generated.h"

namespace nnmux::testing {

struct TfliteDraft {
  struct Tensor {
    std::string name;
    std::vector<int32_t> shape;
    tflite::Type type = tflite::Type::FLOAT32;
    uint32_t buffer = 0;
    std::vector<float> scales;
    std::vector<int64_t> zero_points;
    int32_t axis = 0;
  };
  // Of the options, each operator has those that it knows.
  struct Operator {
    uint32_t code = 0;  // A place in `codes`.
    std::vector<int32_t> inputs;
    std::vector<int32_t> outputs;
    int32_t padding = 0;
    int32_t activation = 0;
    int32_t axis = 0;
    int32_t window[4] = {1, 1, 1, 1};  // Two strides, and two dilations or a pool's extents.
    size_t copies = 1;                 // Entries of the subgraph that point to this one table.
  };

  // A constant, unless `data` is empty. Returns the tensor's index.
  int32_t Add(Tensor tensor, std::string data = "");
  Operator& Add(tflite::Builtin code, std::vector<int32_t> operands, int32_t result);
  std::string Bytes() const;

  uint32_t version = 3;
  std::vector<tflite::Builtin> codes;
  std::vector<std::string> buffers = {""};
  std::vector<Tensor> tensors;
  std::vector<Operator> operators;
  std::vector<int32_t> inputs;
  std::vector<int32_t> outputs;
};

}  // namespace nnmux::testing
