#include "tests/daemon/test_models.h"

#include "tests/support/onnx_text.h"

namespace nnmux::testing {
namespace {

constexpr ElementType kFloat = ElementType::kFloat32;
constexpr ElementType kInt64 = ElementType::kInt64;
constexpr ElementType kBool = ElementType::kBool;

}  // namespace

std::string ReluModel() {
  return OnnxModel(OnnxInput("x", kFloat, "n") + OnnxNode("Relu", {"x"}, {"y"}) +
                   OnnxOutput("y", kFloat, "n"));
}

std::string FirstElementModel() {
  return OnnxModel(OnnxInput("x", kFloat, "n") +
                   OnnxInitializer("from", Tensor::Vector<int64_t>({0})) +
                   OnnxInitializer("to", Tensor::Vector<int64_t>({1})) +
                   OnnxNode("Slice", {"x", "from", "to"}, {"y"}) + OnnxOutput("y", kFloat));
}

std::string SubtractModel() {
  return OnnxModel(OnnxInput("a", kFloat, "batch,3") + OnnxInput("b", kFloat, "batch,3") +
                       OnnxNode("Sub", {"a", "b"}, {"difference"}) +
                       OnnxOutput("difference", kFloat, "batch,3"),
                   21, "metadata_props { key: 'author' value: 'test' }");
}

std::string TwoOutputModel() {
  return OnnxModel(OnnxInput("x", kFloat) + OnnxNode("Relu", {"x"}, {"y"}) +
                   OnnxNode("Neg", {"x"}, {"negated"}) + OnnxOutput("y") + OnnxOutput("negated"));
}

std::string NonZeroModel() {
  return OnnxModel(OnnxInput("x", kFloat, "n") + OnnxNode("NonZero", {"x"}, {"where"}) +
                   OnnxOutput("where", kInt64));
}

std::string LookupModel() {
  return OnnxModel(OnnxInput("index", kInt64, "n") +
                   OnnxInitializer("table", Tensor::Vector<float>({10, 20, 30})) +
                   OnnxNode("Gather", {"table", "index"}, {"y"}) + OnnxOutput("y", kFloat));
}

std::string CountingModel() {
  const std::string body =
      OnnxInput("trip", kInt64, "") + OnnxInput("go", kBool, "") + OnnxInput("sum", kFloat, "") +
      OnnxInitializer("one", Tensor::Scalar(1.0f)) + OnnxNode("Identity", {"go"}, {"go_on"}) +
      OnnxNode("Add", {"sum", "one"}, {"next"}) + OnnxOutput("go_on", kBool, "") +
      OnnxOutput("next", kFloat, "");
  return OnnxModel(OnnxInput("trips", kInt64, "") + OnnxInitializer("zero", Tensor::Scalar(0.0f)) +
                   OnnxNode("Loop", {"trips", "", "zero"}, {"total"},
                            Cat("attribute { name: 'body' g { ", body, " } }")) +
                   OnnxOutput("total", kFloat, ""));
}

std::string MatMulModel(int64_t width, float weight) {
  const Tensor weights =
      Tensor::Of<float>({width, width}, std::vector<float>(width * width, weight));
  return OnnxModel(OnnxInput("x", kFloat, Cat("rows,", width)) + OnnxInitializer("w", weights) +
                   OnnxNode("MatMul", {"x", "w"}, {"y"}) + OnnxOutput("y", kFloat));
}

std::string ExternalWeightsModel(const std::string& location) {
  return OnnxModel(OnnxInput("x", kFloat, "2") +
                   Cat("initializer { name: 'w' data_type: 1 dims: 2 data_location: 1 ",
                       "external_data { key: 'location' value: '", location, "' } } ") +
                   OnnxNode("Add", {"x", "w"}, {"y"}) + OnnxOutput("y", kFloat));
}

}  // namespace nnmux::testing
