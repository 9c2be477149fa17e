// Models in which an input's values become indices, shapes, coordinates, divisors or sort keys.
#pragma once

#include <string>
#include <vector>

#include "base/element_type.h"
#include "base/shape.h"

namespace nnmux::testing {

struct SteeredModel {
  // Enough bytes for the output, whatever valid values the inputs have.
  static constexpr size_t kOutputRoom = size_t{1} << 18;

  struct Input {
    std::string name;
    ElementType type;
    Shape shape;
    // The whole numbers that are valid. If there is only one, the input is a table to be read.
    int64_t low;
    int64_t high;
  };

  std::string Bytes() const;

  std::string name;
  std::vector<Input> inputs;
  std::string nodes;  // They make "y".
  ElementType output_type;
  // Whatever the inputs that steer hold, no element of a result is negative or above this.
  double largest_result;
};

const std::vector<SteeredModel>& SteeredModels();

}  // namespace nnmux::testing
