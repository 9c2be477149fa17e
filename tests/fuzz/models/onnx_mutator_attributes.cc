// The changes to attributes.
#include <algorithm>

#include "base/status.h"
#include "graph/operator.h"
#include "tests/fuzz/models/made_up.h"
#include "tests/fuzz/models/onnx_mutator.h"
#include "tests/fuzz/models/onnx_writer.h"

namespace nnmux::fuzz {
namespace {

onnx::Attribute& Set(const Attribute& attribute, onnx::Node& node) {
  auto& all = *node.mutable_attribute();
  const auto old = std::find_if(all.begin(), all.end(),
                                [&](const auto& other) { return other.name() == attribute.name; });
  onnx::Attribute& message = old != all.end() ? *old : *all.Add();
  message.Clear();
  Write(attribute, message);
  return message;
}

}  // namespace

// A value that a seed gives an attribute of this name.
std::string OnnxMutator::Word(const std::string& name) {
  std::vector<std::string> words = {""};
  for (const onnx::Graph& graph : SeedGraphs()) {
    for (const onnx::Node& node : graph.node()) {
      for (const onnx::Attribute& attribute : node.attribute()) {
        if (attribute.name() == name) words.push_back(attribute.s());
      }
    }
  }
  return OneOf(words, dice_);
}
void OnnxMutator::ChangeValue(onnx::Attribute& attribute) {
  if (attribute.has_i()) attribute.set_i(OtherInteger(attribute.i(), dice_));
  if (attribute.has_f()) attribute.set_f(static_cast<float>(OtherNumber(attribute.f(), dice_)));
  if (attribute.has_s()) attribute.set_s(Word(attribute.name()));
  for (float& number : *attribute.mutable_floats()) {
    if (dice_.OneIn(2)) number = static_cast<float>(OtherNumber(number, dice_));
  }
  if (attribute.ints().empty()) return;
  Ints list(attribute.ints().begin(), attribute.ints().end());
  int64_t& number = OneOf(list, dice_);
  const int64_t other = number = OtherInteger(number, dice_);
  if (dice_.OneIn(3)) list.assign(list.size(), other);
  if (dice_.OneIn(8)) Resize(list, other);
  attribute.mutable_ints()->Assign(list.begin(), list.end());
}
void OnnxMutator::AttributeValue() {
  auto& attributes = *OneOf(nodes_, dice_)->mutable_attribute();
  if (attributes.empty()) return NewAttribute();
  if (dice_.OneIn(10)) return attributes.RemoveLast();
  ChangeValue(OneOf(attributes, dice_));
}
void OnnxMutator::NewAttribute() {
  onnx::Node& node = *OneOf(nodes_, dice_);
  const Operator* op =
      FindOperator(Cat(node.domain(), node.domain().empty() ? "" : "::", node.op_type()));
  if (op == nullptr || op->attributes.empty()) return Extent();
  const Operator::AttributeSpec& spec = OneOf(op->attributes, dice_);
  if (spec.kind == AttributeKind::kGraph) return;
  const size_t count = dice_.Pick({1, 2, 2, 2, 4});
  const Attribute::Data values[] = {
      int64_t{0},
      1.0F,
      "",
      Ints(count, 1),
      std::vector<float>(count, 1),
      std::vector<std::string>(count, dice_.Pick({"Elu", "Affine", "Softplus", "HardSigmoid"})),
      Tensor::Scalar(1.0F)};
  ChangeValue(Set({std::string(spec.name), values[static_cast<size_t>(spec.kind)]}, node));
}

// Odd windows are valid only where the padding, the stride and the image change together.
void OnnxMutator::Window() {
  onnx::Node& node = *OneOf(nodes_, dice_);
  const bool slides =
      node.op_type().find("Conv") != std::string::npos || node.op_type().ends_with("Pool");
  if (!slides || inputs_.empty()) return Extent();
  Change(0, [&](ElementType& /*type*/, Shape& shape) {
    if (shape.size() < 3) return;
    const int64_t far = dice_.Pick({2, 3, 9, 70, 1 << 16, 1 << 28, 1 << 29});
    const auto draw = [&](size_t count, int64_t least) {
      Ints list(count);
      for (int64_t& number : list) number = dice_.Pick<int64_t>({least, 1, 2, far, far});
      return list;
    };
    const size_t axes = shape.size() - 2;
    Set({"pads", draw(2 * axes, 0)}, node);
    if (!dice_.OneIn(3)) Set({"strides", draw(axes, 1)}, node);
    if (dice_.OneIn(3)) Set({"dilations", draw(axes, 1)}, node);
    for (int64_t& extent : std::span(shape).subspan(2))
      extent = dice_.Pick<int64_t>({0, 1, 2, 33, extent, extent});
  });
}

}  // namespace nnmux::fuzz
