// An ONNX model of many operators, to make mistakes in.
#pragma once

#include "graph/import/onnx.pb.h"

namespace nnmux::testing {

// Its shapes are fixed. No node uses its last input, "spare", which is a bool.
onnx::Model OnnxSample();

// Both give a model that computes what `model` does, for zeros.
onnx::Model MovedIntoBranch(onnx::Model model);
onnx::Model MovedIntoFunction(onnx::Model model);

}  // namespace nnmux::testing
