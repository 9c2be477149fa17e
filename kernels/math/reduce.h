// The loops that reductions are made of.
#pragma once

#include <cstdint>

namespace nnmux {

enum class Reduction { kSum, kSumSquare, kProduct, kMax, kMin };

// Reduces the first `width` columns of [outer, length, inner] into those of [outer, inner].
struct ReductionBlock {
  const void* input;
  void* output;
  int64_t outer;
  int64_t length;
  int64_t inner;
  int64_t width;
  int64_t divisor;  // Of each result.
};

using ReductionFunction = void (*)(const ReductionBlock& block);

// For float32.
ReductionFunction FindVectorReduction(Reduction reduction);

// Where the largest or smallest of `count` > 0 adjacent floats first is. NaN beats any number.
using ExtremeFinder = int64_t (*)(const float* row, int64_t count);
ExtremeFinder FindExtremeFinder(bool largest);

}  // namespace nnmux
