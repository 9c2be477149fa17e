#pragma once

#include <atomic>
#include <string>

#include "base/status.h"
#include "tests/support/onnx_text.h"

namespace nnmux::testing {

// One node of the operator test::`op`, from float32[2] to the same. `attributes` is their text. No
// two of these are equal, so the daemon compiles each, and holds no other's faults against it.
inline std::string NodeModel(const std::string& op, const std::string& attributes) {
  static std::atomic<int64_t> made = 0;
  const std::string fields =
      Cat("domain: 'test' attribute { name: 'serial' i: ", ++made, " } ", attributes);
  return OnnxModel(OnnxInput("x", ElementType::kFloat32, "2") + OnnxNode(op, {"x"}, {"y"}, fields) +
                       OnnxOutput("y", ElementType::kFloat32, "2"),
                   21, "opset_import { domain: 'test' version: 1 }");
}

}  // namespace nnmux::testing
