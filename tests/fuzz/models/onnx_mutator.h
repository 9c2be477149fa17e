// Changes one thing in an ONNX model, in such a way that it often stays valid.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "graph/import/onnx.pb.h"
#include "graph/tensor.h"
#include "tests/support/dice.h"

namespace nnmux::fuzz {

class OnnxMutator {
 public:
  OnnxMutator(onnx::Model& model, testing::Dice& dice);

  // At most once, as a change may remove what has been collected.
  void ChangeOneThing();

 private:
  using Redeclare = std::function<void(ElementType&, Shape&)>;

  void Collect(onnx::Graph& graph);
  void Collect(google::protobuf::RepeatedPtrField<onnx::Node>& nodes);
  // Joined to other models, and searched for the words that attributes take.
  static const std::vector<onnx::Graph>& SeedGraphs();
  // Adds `item` or removes another, anywhere.
  void Resize(Ints& list, int64_t item);

  // In onnx_mutator_tensors.cc. Tensors are numbered: the inputs, and then the constants.
  int64_t tensor_count() const { return std::ssize(inputs_) + std::ssize(constants_); }
  void Change(int64_t index, const Redeclare& change);
  void ChangeOne(const Redeclare& change);
  void MaybeChangeAll(const Redeclare& change);
  void Extent();
  void Rank();
  void Type();
  void Number();
  void Source();

  // In onnx_mutator_attributes.cc.
  std::string Word(const std::string& name);
  void ChangeValue(onnx::Attribute& attribute);
  void AttributeValue();
  void NewAttribute();
  void Window();

  void OperatorName();
  void Wiring();
  void Join();
  void Nest();
  void Opset();

  onnx::Model& model_;
  testing::Dice& dice_;
  std::vector<onnx::ValueInfo*> inputs_;
  std::vector<onnx::Tensor*> constants_;
  std::vector<onnx::Node*> nodes_;
  std::vector<std::string> names_;
};

}  // namespace nnmux::fuzz
