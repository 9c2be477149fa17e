#pragma once

#include "kernels/dense/matrix.h"

namespace nnmux {

// A softmax in two halves, so that a product can come between them and leave fewer numbers to
// divide. Rows that are read start on cache lines, and may be overwritten up to the next one.
struct SoftmaxFunctions {
  // Turns each row of `scores` into softmax(row * scale + mask) times a number that it leaves in
  // `sums`. The mask's data may be null.
  void (*exponentiate)(Rows<float> scores, int64_t rows, int64_t columns, float scale,
                       Rows<const float> mask, float* sums);
  void (*divide)(Rows<const float> from, int64_t rows, int64_t columns, const float* sums,
                 Rows<float> to);
};

SoftmaxFunctions BestSoftmaxFunctions();

}  // namespace nnmux
