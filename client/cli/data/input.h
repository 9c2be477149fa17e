#pragma once

#include <optional>
#include <string>

#include "base/element_type.h"
#include "base/shape.h"
#include "nnmux/nnmux.h"

namespace nnmux::cli {

// The value of one of a model's inputs.
struct Input {
  // What the model gets.
  ElementType type = ElementType::kUndefined;
  Shape shape;
  // Its elements, or the pixels of a frame that the daemon makes them from.
  std::string bytes;
  std::optional<nnmux_frame> frame;
};

// "float32[1,3,224,224]"
inline std::string TypeAndShape(const Input& input) {
  return Cat(Name(input.type), ToString(input.shape));
}

}  // namespace nnmux::cli
