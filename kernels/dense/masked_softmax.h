#pragma once

#include "kernels/dense/matrix.h"

namespace nnmux {

// Turns each row of `scores` into softmax(row * scale + mask). The rows start on cache lines and
// may be overwritten up to the next one. The mask's data may be null.
using MaskedSoftmaxFunction = void (*)(Rows<float> scores, int64_t rows, int64_t columns,
                                       float scale, Rows<const float> mask);

MaskedSoftmaxFunction BestMaskedSoftmaxFunction();

}  // namespace nnmux
