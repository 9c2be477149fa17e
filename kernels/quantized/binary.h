// Add, Sub, Mul and Div of two tensors of levels.
#pragma once

#include <cstdint>
#include <string_view>

#include "kernels/quantized/levels.h"

namespace nnmux::quantized {

// With a and b the inputs' levels less their zero levels, an output level less its own is
// `a * left_factor + b * right_factor`, or a product or quotient of a and b times `left_factor`.
struct BinaryTerms {
  InputLevels left;
  InputLevels right;
  OutputLevels output;
  float left_factor;
  float right_factor;
};

using BinaryRoutine = void (*)(const BinaryTerms& terms, const uint8_t* left, const uint8_t* right,
                               int64_t count, uint8_t* output);

BinaryRoutine FindBinaryRoutine(std::string_view op);

}  // namespace nnmux::quantized
