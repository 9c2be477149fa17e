#include "graph/import/tflite_node.h"

#include <algorithm>

namespace nnmux {
namespace {

using enum ElementType;

// A scalar for one entry, since that is how ONNX tells a tensor's scale from a channel's.
template <typename T>
Tensor ScalarOrVector(const std::vector<T>& values) {
  return values.size() == 1 ? Tensor::Scalar(values[0]) : Tensor::Vector(values);
}

Tensor ZeroPoints(const TfliteTensor& levels) {
  const auto as = [&]<typename T>(T) {
    return ScalarOrVector(std::vector<T>(levels.zero_points.begin(), levels.zero_points.end()));
  };
  if (levels.type == kInt16) return as(int16_t{});
  return levels.type == kInt8 ? as(int8_t{}) : as(uint8_t{});
}

}  // namespace

TfliteNode::TfliteNode(TfliteFile& file, const tflite::Operator& op, std::string label,
                       Builder& builder, std::vector<Operand> inputs, std::vector<Operand> outputs)
    : file_(file),
      op_(op),
      label_(std::move(label)),
      builder_(builder),
      inputs_(std::move(inputs)),
      outputs_(std::move(outputs)) {}

const void* TfliteNode::EmptyTable() {
  // A vtable of no fields (its size and the table's), and then the table: the distance back to it.
  alignas(int32_t) static constexpr uint16_t kWords[] = {4, 4, 4, 0};
  return &kWords[2];
}

void TfliteNode::Fail(const absl::Status& status) {
  if (!status.ok()) builder_.Fail(WithContext(status, label_));
}

const TfliteNode::Operand& TfliteNode::Find(const std::vector<Operand>& operands, size_t index,
                                            std::string_view role) {
  if (index < operands.size() && operands[index].present) return operands[index];
  Fail(Invalid(role, " ", index, " is missing"));
  return missing_;
}

const TfliteNode::Operand& TfliteNode::input(size_t index) { return Find(inputs_, index, "input"); }

const TfliteNode::Operand& TfliteNode::output(size_t index) {
  return Find(outputs_, index, "output");
}

int64_t TfliteNode::Rank(size_t index) {
  return std::ssize(Stored(index)->shape.value_or(input(index).extents));
}

std::optional<int64_t> TfliteNode::Extent(size_t index, size_t axis) {
  const Ints extents = Stored(index)->shape.value_or(input(index).extents);
  if (axis >= extents.size() || extents[axis] < 0) return std::nullopt;
  return extents[axis];
}

int64_t TfliteNode::FixedExtent(size_t index, size_t axis) {
  if (const std::optional<int64_t> extent = Extent(index, axis)) return *extent;
  Fail(std::cmp_less(axis, Rank(index))
           ? Unsupported("axis ", axis, " of input ", index, " is dynamic, expected it to be fixed")
           : Invalid("input ", index, " has rank ", Rank(index), ", expected more than ", axis));
  return 1;
}

Value* TfliteNode::Stored(size_t index) {
  const Operand& operand = input(index);
  return operand.present ? operand.value : builder_.graph().AddValue();
}

void TfliteNode::Update(size_t index, Value* value) {
  if (!input(index).variable) Fail(Invalid("input ", index, " is not a variable tensor"));
  if (!ok()) return;
  inputs_[index].value = value;
  inputs_[index].updated = true;
}

Values TfliteNode::AllStored() {
  Values values;
  for (size_t index = 0; index < inputs_.size(); ++index) values.push_back(Stored(index));
  return values;
}

Value* TfliteNode::Convert(std::string_view op, Value* value, const TfliteTensor& levels,
                           int64_t axis) {
  if (!levels.quantized()) return value;
  return Op(op,
            {value, builder_.Constant(ScalarOrVector(levels.scales)),
             builder_.Constant(ZeroPoints(levels))},
            levels.scales.size() > 1 ? Attributes{{"axis", axis}} : Attributes{});
}

Value* TfliteNode::Dequantized(Value* stored, size_t index) {
  return Convert("DequantizeLinear", stored, input(index), input(index).axis);
}

Value* TfliteNode::Real(size_t index, const Ints& permutation) {
  if (permutation.empty()) return Dequantized(Stored(index), index);
  const auto axis = std::find(permutation.begin(), permutation.end(), input(index).axis);
  return Convert("DequantizeLinear", builder_.Transpose(Stored(index), permutation), input(index),
                 axis - permutation.begin());
}

Value* TfliteNode::Bias(size_t index, size_t data, size_t weights) {
  if (input(data).type == kFloat32 && input(weights).type == kUint8) {
    Fail(Unsupported("uint8 weights with a float input are not supported; convert the model anew"));
  }
  if (!Has(index)) return nullptr;
  Value* bias = Stored(index);
  if (input(data).scales.size() != 1 || !input(weights).quantized()) return bias;
  // Whatever scale the file gives the bias, TFLite adds it to the integer products.
  std::vector<float> scales = input(weights).scales;
  for (float& scale : scales) scale *= input(data).scales[0];
  Value* scale = builder_.Constant(ScalarOrVector(scales));
  if (bias->type == kInt64) return Op("Mul", {Cast(bias, kFloat32), scale});
  return Op("DequantizeLinear", {bias, scale}, {{"axis", 0}});
}

Value* TfliteNode::Cast(Value* value, ElementType type) {
  return value->type == type ? value : Op("Cast", {value}, {{"to", static_cast<int64_t>(type)}});
}

Value* TfliteNode::Int64(size_t index) {
  Value* value = Stored(index);
  if (!value->constant) return Cast(value, kInt64);
  const Ints values = ConstantInts(index);
  return ok() ? builder_.Constant(Tensor::Of(*value->shape, values)) : value;
}

Value* TfliteNode::Int64List(size_t index) {
  if (Stored(index)->constant) return Int64s(ConstantInts(index));
  return Op("Reshape", {Int64(index), Int64s({-1})});
}

Ints TfliteNode::ConstantInts(size_t index) {
  const Value* value = Stored(index);
  if (!value->constant) {
    Fail(Unsupported("input ", index, " is computed, expected a constant"));
  } else if (!IsInteger(value->type)) {
    Fail(Invalid("input ", index, " is ", Name(value->type), ", expected integers"));
  } else {
    Fail(file_.budget().Charge(value->count() * sizeof(int64_t)));
  }
  return ok() ? value->constant->ToInts() : Ints{};
}

int64_t TfliteNode::ConstantInt(size_t index) {
  const Ints values = ConstantInts(index);
  if (values.size() == 1) return values[0];
  Fail(Invalid("input ", index, " has ", values.size(), " elements, expected 1"));
  return 0;
}

Value* TfliteNode::Quantized(Value* real, tflite::Fused activation) {
  switch (activation) {
    case tflite::Fused::NONE:
      break;
    case tflite::Fused::RELU:
      real = Op("Relu", {real});
      break;
    case tflite::Fused::RELU_N1_TO_1:
      real = Op("Clip", {real, Number(real, -1), Number(real, 1)});
      break;
    case tflite::Fused::RELU6:
      real = Op("Clip", {real, Number(real, 0), Number(real, 6)});
      break;
    default:
      Fail(Unsupported("fused activation ", static_cast<int>(activation), " is not supported"));
  }
  if (output().scales.size() > 1) Fail(Unsupported("per-channel outputs are not supported"));
  return Convert("QuantizeLinear", real, output(), 0);
}

}  // namespace nnmux
