#pragma once

#include <cstddef>
#include <map>
#include <span>

#include "graph/import/onnx.pb.h"

namespace nnmux {

// Where in a file the raw_data of some tensors lies.
using RawDataPlaces = std::map<const onnx::Tensor*, std::span<const std::byte>>;

// As file.ParseFromArray(), but the raw_data of the main graph's large initializers is not copied:
// it is left empty, and noted in `places`. `bytes` number at most INT_MAX.
bool ParseLeavingWeights(std::span<const std::byte> bytes, onnx::Model& file,
                         RawDataPlaces& places);

}  // namespace nnmux
