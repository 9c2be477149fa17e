#pragma once

#include <string>

#include "client/cli/data/array.h"

namespace nnmux::cli {

struct Comparison {
  std::string name;
  std::string form;  // The expected type and shape.
  // The largest difference, over the largest finite magnitude that was expected or `magnitude`,
  // whichever is more. Infinite if the shapes, or the places of NaNs and infinities, differ.
  double error = 0;
  std::string worst;  // What that difference is.
};

Comparison CompareTensors(const std::string& name, const Array& actual, const Array& expected,
                          double magnitude = 1);

}  // namespace nnmux::cli
