// The operator definitions, by family.
#pragma once

#include <vector>

#include "graph/operator.h"

namespace nnmux {

// If and Loop.
void AddControlOperators(std::vector<Operator>& operators);

// Convolutions and matrix products.
void AddDenseOperators(std::vector<Operator>& operators);

// Element-wise operators, casts, reductions, softmax and normalisations.
void AddMathOperators(std::vector<Operator>& operators);

// Shapes, indexing, data movement and selection.
void AddMovementOperators(std::vector<Operator>& operators);

// Frames and strides, at the ports of a model.
void AddPortOperators(std::vector<Operator>& operators);

// Quantisation, and operators on quantised tensors.
void AddQuantizedOperators(std::vector<Operator>& operators);

// RNN, LSTM and GRU.
void AddRecurrentOperators(std::vector<Operator>& operators);

// Pooling and resampling.
void AddSpatialOperators(std::vector<Operator>& operators);

}  // namespace nnmux
