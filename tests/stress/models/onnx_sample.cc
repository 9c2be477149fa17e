#include "tests/stress/models/onnx_sample.h"

#include "tests/support/onnx_text.h"

namespace nnmux::testing {
namespace {

using enum ElementType;

std::string Halves(std::string_view name, const Shape& shape) {
  return OnnxInitializer(name, Tensor::Of(shape, std::vector<float>(ElementCount(shape), 0.5)));
}

std::string List(std::string_view name, const Ints& values) {
  return OnnxInitializer(name, Tensor::Vector(values));
}

std::string Weights() {
  return Halves("filter", {2, 2, 3, 3}) + Halves("bias", {2}) + Halves("matrix", {4, 3}) +
         Halves("row", {3}) + Halves("gain", {4}) + Halves("half", {}) + Halves("w", {1, 8, 4}) +
         Halves("r", {1, 8, 2}) + List("flat", {8, 4}) + List("zero", {0}) + List("one", {1}) +
         List("two", {2}) + List("repeats", {1, 2}) + List("margins", {0, 1, 0, 1}) +
         List("sizes", {1, 2, 8, 8}) + OnnxInitializer("level", Tensor::Scalar(kInt8, 3));
}

}  // namespace

onnx::Model OnnxSample() {
  std::string graph = OnnxInput("image", kFloat32, "1,2,4,4") + OnnxInput("rows", kFloat32, "2,4") +
                      OnnxInput("spare", kBool, "") + Weights();
  const auto add = [&](const std::string& op, const std::vector<std::string>& inputs,
                       const std::vector<std::string>& attributes = {}) {
    std::string more = Cat("name: 'the ", op, "' ");
    for (const std::string& text : attributes) more += Cat("attribute { name: ", text, " } ");
    graph += OnnxNode(op, inputs, {op + ".out"}, more) + OnnxOutput(op + ".out");
  };
  const std::string strides = "'strides' ints: [2, 2]";
  const std::string pads = "'pads' ints: [1, 1, 1, 1]";
  const std::string kernel = "'kernel_shape' ints: [3, 3]";
  const std::string dilations = "'dilations' ints: [1, 1]";
  const std::string axis = "'axis' i: 1";
  add("Conv", {"image", "filter", "bias"}, {strides, pads, kernel, dilations, "'group' i: 1"});
  add("BatchNormalization", {"Conv.out", "bias", "bias", "bias", "bias"}, {"'epsilon' f: 0.1"});
  add("Relu", {"BatchNormalization.out"});
  add("ConvTranspose", {"Relu.out", "filter"}, {strides, pads, kernel, dilations, "'group' i: 1"});
  add("MaxPool", {"image"}, {strides, pads, kernel, dilations});
  add("AveragePool", {"image"}, {strides, pads, kernel});
  add("GlobalAveragePool", {"AveragePool.out"});
  add("InstanceNormalization", {"image", "bias", "bias"});
  add("Resize", {"image", "", "", "sizes"}, {"'mode' s: 'linear'"});
  add("SpaceToDepth", {"image"}, {"'blocksize' i: 2"});
  add("DepthToSpace", {"SpaceToDepth.out"}, {"'blocksize' i: 2", "'mode' s: 'CRD'"});
  add("Reshape", {"image", "flat"});
  add("Flatten", {"image"}, {axis});
  add("MatMul", {"Reshape.out", "matrix"});
  add("Gemm", {"rows", "matrix", "row"}, {"'alpha' f: 2"});
  add("Einsum", {"rows", "matrix"}, {"'equation' s: 'ij,jk->ik'"});
  add("Add", {"Gemm.out", "row"});
  add("Clip", {"Add.out", "half"});
  add("Softmax", {"MatMul.out"}, {axis});
  add("LayerNormalization", {"rows", "gain", "gain"}, {axis});
  add("Transpose", {"rows"}, {"'perm' ints: [1, 0]"});
  add("Concat", {"rows", "LayerNormalization.out"}, {axis});
  add("Slice", {"rows", "zero", "two", "one", "one"});
  add("Gather", {"rows", "one"}, {axis});
  add("Pad", {"rows", "margins"}, {"'mode' s: 'edge'"});
  add("Tile", {"rows", "repeats"});
  add("Unsqueeze", {"rows", "one"});
  add("LSTM", {"Unsqueeze.out", "w", "r"}, {"'hidden_size' i: 2", "'direction' s: 'forward'"});
  add("ReduceMean", {"rows", "one"}, {"'keepdims' i: 0"});
  add("ArgMax", {"rows"}, {axis});
  add("Cast", {"ArgMax.out"}, {"'to' i: 1"});
  add("QuantizeLinear", {"rows", "half", "level"});
  add("DequantizeLinear", {"QuantizeLinear.out", "half", "level"});
  onnx::Model model;
  model.ParseFromString(OnnxModel(graph));
  return model;
}

onnx::Model MovedIntoBranch(onnx::Model model) {
  onnx::Graph& main = *model.mutable_graph();
  onnx::Graph branch;
  branch.mutable_node()->Swap(main.mutable_node());
  branch.mutable_initializer()->Swap(main.mutable_initializer());
  *branch.mutable_output() = main.output();
  onnx::Node& node = *main.add_node();
  node.set_op_type("If");
  node.add_input("spare");
  for (onnx::ValueInfo& output : *main.mutable_output()) {
    output.set_name("outer " + output.name());
    node.add_output(output.name());
  }
  for (const char* name : {"then_branch", "else_branch"}) {
    onnx::Attribute& attribute = *node.add_attribute();
    attribute.set_name(name);
    *attribute.mutable_g() = branch;
  }
  return model;
}

onnx::Model MovedIntoFunction(onnx::Model model) {
  onnx::Graph& main = *model.mutable_graph();
  onnx::Function& function = *model.add_functions();
  function.set_name("Whole");
  function.set_domain("local");
  function.mutable_node()->Swap(main.mutable_node());
  for (const onnx::ValueInfo& input : main.input()) function.add_input(input.name());
  for (const onnx::Tensor& weights : main.initializer()) function.add_input(weights.name());
  for (const onnx::ValueInfo& output : main.output()) function.add_output(output.name());
  onnx::Node& call = *main.add_node();
  call.set_op_type("Whole");
  call.set_domain("local");
  *call.mutable_input() = function.input();
  *call.mutable_output() = function.output();
  return model;
}

}  // namespace nnmux::testing
