// The part of OnnxScope that reads attributes, and Constant nodes, which consist of one.
#include "graph/import/onnx_scope.h"

namespace nnmux {
namespace {

// No operator has more than about twenty, and lookups are linear.
constexpr int kMostAttributes = 256;

// The earliest files leave the kind out.
onnx::Attribute::Kind KindOf(const onnx::Attribute& attribute) {
  if (attribute.type() != onnx::Attribute::UNDEFINED) return attribute.type();
  if (attribute.has_f()) return onnx::Attribute::FLOAT;
  if (attribute.has_i()) return onnx::Attribute::INT;
  if (attribute.has_s()) return onnx::Attribute::STRING;
  if (attribute.has_t()) return onnx::Attribute::TENSOR;
  if (!attribute.floats().empty()) return onnx::Attribute::FLOATS;
  if (!attribute.ints().empty()) return onnx::Attribute::INTS;
  if (!attribute.strings().empty()) return onnx::Attribute::STRINGS;
  return onnx::Attribute::UNDEFINED;
}

absl::StatusOr<Attribute::Data> ReadData(const onnx::Attribute& attribute, OnnxImport& shared) {
  size_t bytes = attribute.s().size() + attribute.ints_size() * sizeof(int64_t) +
                 attribute.floats_size() * sizeof(float);
  for (const std::string& text : attribute.strings()) bytes += sizeof(std::string) + text.size();
  NNMUX_RETURN_IF_ERROR(shared.budget.Charge(bytes));
  switch (const onnx::Attribute::Kind kind = KindOf(attribute)) {
    case onnx::Attribute::FLOAT:
      return attribute.f();
    case onnx::Attribute::INT:
      return attribute.i();
    case onnx::Attribute::STRING:
      return attribute.s();
    case onnx::Attribute::FLOATS:
      return std::vector<float>(attribute.floats().begin(), attribute.floats().end());
    case onnx::Attribute::INTS:
      return Ints(attribute.ints().begin(), attribute.ints().end());
    case onnx::Attribute::STRINGS:
      return std::vector<std::string>(attribute.strings().begin(), attribute.strings().end());
    case onnx::Attribute::TENSOR:
      return shared.tensors.Read(attribute.t());
    case onnx::Attribute::SPARSE_TENSOR:
      return shared.tensors.Read(attribute.sparse_tensor());
    case onnx::Attribute::UNDEFINED:
      return Invalid("has no type");
    default:
      return Unsupported("type ", onnx::Attribute::Kind_Name(kind), " is not supported here");
  }
}

}  // namespace

const onnx::Attribute* OnnxScope::Resolve(const onnx::Attribute& attribute) const {
  if (attribute.ref_attr_name().empty()) return &attribute;
  const auto found = frame_.attributes.find(attribute.ref_attr_name());
  return found != frame_.attributes.end() ? found->second : nullptr;
}

absl::StatusOr<Attributes> OnnxScope::ReadAttributes(const onnx::Node& node) {
  if (node.attribute_size() > kMostAttributes) {
    return OverLimit("has ", node.attribute_size(), " attributes, more than ", kMostAttributes);
  }
  Attributes attributes;
  for (const onnx::Attribute& attribute : node.attribute()) {
    const onnx::Attribute* source = Resolve(attribute);
    // consumed_inputs, of opsets before 6, is a hint about memory.
    if (source == nullptr || attribute.has_g() || attribute.name() == "consumed_inputs") continue;
    absl::StatusOr<Attribute::Data> data = ReadData(*source, shared_);
    if (attributes.Has(attribute.name())) data = Invalid("is given twice");
    if (!data.ok()) return WithContext(data.status(), Cat("attribute ", Quoted(attribute.name())));
    attributes.Set(attribute.name(), *std::move(data));
  }
  return attributes;
}

absl::StatusOr<Values> OnnxScope::AddConstant(const Attributes& attributes) {
  if (attributes.all().size() != 1) {
    return Invalid("has ", attributes.all().size(), " attributes, expected 1");
  }
  const Attribute& value = attributes.all().front();
  const auto is = [&](std::string_view name, AttributeKind kind) {
    return value.name == name && value.kind() == kind;
  };
  const auto result = [&](Tensor tensor) { return Values{builder_.Constant(std::move(tensor))}; };
  using enum AttributeKind;
  if (is("value", kTensor) || is("sparse_value", kTensor)) {
    return result(*attributes.FindTensor(value.name));
  }
  if (is("value_int", kInt)) return result(Tensor::Scalar(attributes.Int(value.name)));
  if (is("value_ints", kInts)) return result(Tensor::Vector(attributes.IntList(value.name)));
  if (is("value_float", kFloat)) return result(Tensor::Scalar(attributes.Float(value.name)));
  if (is("value_floats", kFloats)) return result(Tensor::Vector(attributes.FloatList(value.name)));
  if (is("value_string", kString) || is("value_strings", kStrings)) {
    return Unsupported("string tensors are not supported");
  }
  return Invalid("attribute ", Quoted(value.name), " is not a form of a constant's value");
}

}  // namespace nnmux
