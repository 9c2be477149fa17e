#include "tests/stress/summing.h"

#include "tests/support/onnx_text.h"

namespace nnmux::testing {

std::string SummingModel() {
  constexpr ElementType kFloat = ElementType::kFloat32;
  constexpr ElementType kInt64 = ElementType::kInt64;
  constexpr ElementType kBool = ElementType::kBool;
  const std::string body = OnnxInput("trip", kInt64, "") + OnnxInput("go", kBool, "") +
                           OnnxInput("sum", kFloat) + OnnxNode("Identity", {"go"}, {"go_on"}) +
                           OnnxNode("Add", {"sum", "x"}, {"next"}) +
                           OnnxOutput("go_on", kBool, "") + OnnxOutput("next", kFloat);
  return OnnxModel(OnnxInput("trips", kInt64, "") + OnnxInput("x", kFloat, "n") +
                   OnnxNode("Sub", {"x", "x"}, {"zeros"}) +
                   OnnxNode("Loop", {"trips", "", "zeros"}, {"y"},
                            Cat("attribute { name: 'body' g { ", body, " } }")) +
                   OnnxOutput("y", kFloat));
}

}  // namespace nnmux::testing
