// Convolutions and matrix products of float32, straight from ONNX's specification, with sums in
// double. Inputs must be valid.
#pragma once

#include <optional>
#include <vector>

#include "graph/attributes.h"

namespace nnmux::reference {

// Both need explicit pads.
Tensor Conv(const Tensor& input, const Tensor& weights, const std::optional<Tensor>& bias,
            const Attributes& attributes);
Tensor ConvTranspose(const Tensor& input, const Tensor& weights, const std::optional<Tensor>& bias,
                     const Attributes& attributes);

Tensor MatMul(const Tensor& left, const Tensor& right);

Tensor Gemm(const Tensor& a, const Tensor& b, const std::optional<Tensor>& c,
            const Attributes& attributes);

// Einsum with a lower-case letter for every axis. Axes of extent 1 are broadcast.
Tensor Einsum(const std::vector<std::string>& terms, const std::string& output,
              const std::vector<Tensor>& inputs);

}  // namespace nnmux::reference
