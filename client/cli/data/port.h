#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "base/element_type.h"
#include "base/shape.h"

namespace nnmux::cli {

// A model's input or output, as the model declares it.
struct Port {
  std::string name;
  ElementType type = ElementType::kUndefined;
  // Negative extents are chosen per run. Empty if even the rank is.
  std::optional<Shape> shape;
  // real = scale * (stored - zero_point). A scale of 0 means that the model states none.
  float scale = 0;
  int32_t zero_point = 0;
  // Such as "batch", or empty, for each axis that has an entry.
  std::vector<std::string> dimension_names;
};

// "float32[batch,3,?,?]"
std::string TypeAndShape(const Port& port);

}  // namespace nnmux::cli
