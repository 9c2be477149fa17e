// The parts of the quantised family, and what their kernels and rules share with them.
#pragma once

#include <vector>

#include "graph/operator.h"

namespace nnmux {

// Which scale and zero point each element of a QuantizeLinear or DequantizeLinear takes, with the
// tensor seen as [outer, extent, inner] around the quantised axis.
struct ScaleLayout {
  enum class Kind { kPerTensor, kPerAxis, kBlocked };

  Kind kind = Kind::kPerTensor;
  int64_t extent = 1;
  int64_t inner = 1;
  int64_t block = 1;
};

// Checks the scale's and the zero point's shapes against the input's.
absl::StatusOr<ScaleLayout> ResolveScaleLayout(const Node& node);

// ConvInteger and MatMulInteger.
void AddIntegerProductOperators(std::vector<Operator>& operators);

// The operators of quantized_folded.h.
void AddFoldedQuantizedOperators(std::vector<Operator>& operators);

// ONNX's and ONNX Runtime's operators that stand for DequantizeLinear, a float operator and
// QuantizeLinear.
void AddQLinearOperators(std::vector<Operator>& operators);

}  // namespace nnmux
