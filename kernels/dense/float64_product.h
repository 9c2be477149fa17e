// The product of two float64 matrices, neither of them packed.
#pragma once

#include <cstdint>

namespace nnmux {

// Some rows and columns of the result. The pointers are to the first of them.
struct Float64Block {
  const double* left;
  const double* right;
  double* output;
  int64_t rows;
  int64_t columns;
  int64_t depth;   // Also the stride of `left`.
  int64_t stride;  // Of `right` and `output`.
};

// With the widest vectors, a block of this size has its sums in 24 of the 32 registers.
inline constexpr int64_t kFloat64BlockRows = 6;
inline constexpr int64_t kFloat64BlockColumns = 32;

// Takes blocks of up to that size.
using Float64Product = void (*)(const Float64Block& block);
Float64Product FindFloat64Product();

}  // namespace nnmux
