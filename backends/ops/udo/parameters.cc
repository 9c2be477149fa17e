#include "backends/ops/udo/parameters.h"

#include <cstring>
#include <limits>

namespace nnmux::ops::udo {
namespace {

const Attribute::Data* Find(const Attributes& attributes, std::string_view name) {
  for (const Attribute& attribute : attributes.all()) {
    if (attribute.name == name) return &attribute.data;
  }
  return nullptr;
}

absl::StatusOr<Tensor> NumbersOf(const Attribute::Data& value) {
  if (const auto* number = std::get_if<int64_t>(&value)) return Tensor::Scalar(*number);
  if (const auto* number = std::get_if<float>(&value)) return Tensor::Scalar(*number);
  if (const auto* list = std::get_if<Ints>(&value)) return Tensor::Vector(*list);
  if (const auto* list = std::get_if<std::vector<float>>(&value)) return Tensor::Vector(*list);
  const Tensor* const tensor = std::get_if<Tensor>(&value);
  if (tensor != nullptr && (IsFloat(tensor->type()) || IsInteger(tensor->type()) ||
                            tensor->type() == ElementType::kBool)) {
    return *tensor;
  }
  return Unsupported("a UDO takes only numbers, a string and tensors of numbers");
}

// A UDO has no type of 64 bits.
const DataType& NearestType(ElementType type) {
  const DataType* const same = FindType(type);
  return same != nullptr ? *same
                         : *FindType(IsFloat(type) ? ElementType::kFloat32 : ElementType::kInt32);
}

absl::StatusOr<Tensor> Converted(const Tensor& numbers, ElementType type) {
  NNMUX_ASSIGN_OR_RETURN(Tensor result, Tensor::Allocate(type, numbers.shape()));
  absl::Status status;
  const bool is_native = VisitNativeType(type, [&]<typename T>(T) {
    for (int64_t index = 0; index < numbers.count() && status.ok(); ++index) {
      const double value = numbers.DoubleAt(index);
      if (std::is_integral_v<T> && !(value == std::trunc(value) &&
                                     value >= static_cast<double>(std::numeric_limits<T>::min()) &&
                                     value <= static_cast<double>(std::numeric_limits<T>::max()))) {
        status = Invalid("it holds ", value, ", expected a value of ", Name(type));
      } else {
        result.mutable_data<T>()[index] = static_cast<T>(value);
      }
    }
  });
  NNMUX_RETURN_IF_ERROR(status);
  for (int64_t index = 0; !is_native && index < numbers.count(); ++index) {
    const auto value = static_cast<float>(numbers.DoubleAt(index));
    NNMUX_RETURN_IF_ERROR(CheckFitsHalf(value));
    result.mutable_data<uint16_t>()[index] = FloatToFloat16(value);
  }
  return result;
}

absl::StatusOr<Tensor> Quantised(const Tensor& numbers, Range& range) {
  const std::vector<float> reals = numbers.ToFloats();
  NNMUX_ASSIGN_OR_RETURN(range, MeasureRange(reals));
  NNMUX_ASSIGN_OR_RETURN(Tensor result, Tensor::Allocate(ElementType::kUint8, numbers.shape()));
  const Levels levels(range, UINT8_MAX);
  std::transform(reals.begin(), reals.end(), result.mutable_data<uint8_t>(),
                 [&](float real) { return levels.Quantise(real); });
  return result;
}

}  // namespace

absl::StatusOr<Parameters> Parameters::Make(const Node& node, const Attributes& attributes,
                                            std::span<const DeclaredParameter> listed,
                                            std::span<const DeclaredParameter> registered) {
  Parameters parameters;
  const auto add = [&](const DeclaredParameter& declared, const Attribute::Data& value) {
    if (parameters.Has(declared.name)) return absl::OkStatus();
    return WithContext(parameters.Add(declared, value), Cat("parameter ", Quoted(declared.name)));
  };
  const DeclaredParameter* missing = nullptr;
  for (const DeclaredParameter& declared : listed) {
    std::optional<Attribute::Data> value = declared.fallback;
    if (declared.input && node.input(*declared.input) != nullptr) {
      const Tensor* const constant = node.constant(*declared.input);
      if (constant == nullptr) {
        return Unsupported("input ", *declared.input, " is the static parameter ",
                           Quoted(declared.name), ", and so must be a constant");
      }
      value = *constant;
    } else if (const Attribute::Data* const given = Find(attributes, declared.name)) {
      value = *given;
    }
    if (!value) {
      missing = missing != nullptr ? missing : &declared;
      continue;
    }
    // DSP operators find their parameters by position.
    if (missing != nullptr) {
      return Invalid("the node lacks the parameter ", Quoted(missing->name),
                     ", which comes before ", Quoted(declared.name), " and has no default");
    }
    NNMUX_RETURN_IF_ERROR(add(declared, *value));
  }
  // Generated registration libraries also list inputs and outputs here, so none is required.
  for (const DeclaredParameter& declared : registered) {
    if (const Attribute::Data* const given = Find(attributes, declared.name)) {
      NNMUX_RETURN_IF_ERROR(add(declared, *given));
    }
  }
  for (const Attribute& attribute : attributes.all()) {
    if (attribute.name == kInputRanges || attribute.name == kOutputRanges) continue;
    NNMUX_RETURN_IF_ERROR(add({attribute.name}, attribute.data));
  }
  return parameters;
}

bool Parameters::Has(std::string_view name) const {
  return std::any_of(storage_.begin(), storage_.end(),
                     [&](const Storage& storage) { return storage.name == name; });
}

absl::Status Parameters::Add(const DeclaredParameter& declared, const Attribute::Data& value) {
  Storage& storage = storage_.emplace_back(Storage{declared.name});
  SnpeUdo_Param_t& parameter = parameters_.emplace_back();
  std::memset(&parameter, 0, sizeof parameter);
  parameter.paramName = storage.name.data();
  if (const std::string* const text = std::get_if<std::string>(&value)) {
    if (declared.type != nullptr) return Invalid("it is a string, expected ", declared.type->name);
    if (text->size() >= SNPE_UDO_MAX_STRING_SIZE) {
      return OverLimit("it has ", text->size(), " bytes, expected fewer than ",
                       SNPE_UDO_MAX_STRING_SIZE);
    }
    storage.text = *text;
    parameter.paramType = SNPE_UDO_PARAMTYPE_STRING;
    parameter.stringParam = storage.text.data();
    return absl::OkStatus();
  }

  NNMUX_ASSIGN_OR_RETURN(const Tensor numbers, NumbersOf(value));
  const DataType& type = declared.type != nullptr ? *declared.type : NearestType(numbers.type());
  const bool is_scalar = !declared.is_tensor && (std::holds_alternative<int64_t>(value) ||
                                                 std::holds_alternative<float>(value));
  SnpeUdo_QuantizeParams_t quantisation{};
  if (!is_scalar && type.code == SNPE_UDO_DATATYPE_FIXED_8 && IsFloat(numbers.type())) {
    quantisation.quantizeType = SNPE_UDO_QUANTIZATION_TF;
    NNMUX_ASSIGN_OR_RETURN(storage.elements, Quantised(numbers, quantisation.TFParams));
  } else {
    NNMUX_ASSIGN_OR_RETURN(storage.elements, Converted(numbers, type.stored));
  }
  if (is_scalar) {
    parameter.paramType = SNPE_UDO_PARAMTYPE_SCALAR;
    parameter.scalarParam.dataType = type.code;
    std::memcpy(&parameter.scalarParam.dataValue, storage.elements->data(), SizeOf(type.stored));
    return absl::OkStatus();
  }
  storage.dimensions.assign(numbers.shape().begin(), numbers.shape().end());
  if (storage.dimensions.empty()) storage.dimensions = {1};
  parameter.paramType = SNPE_UDO_PARAMTYPE_TENSOR;
  parameter.tensorParam = {.maxDimensions = storage.dimensions.data(),
                           .currDimensions = storage.dimensions.data(),
                           .quantizeParams = quantisation,
                           .tensorRank = static_cast<uint32_t>(storage.dimensions.size()),
                           .dataType = type.code,
                           .layout = SNPE_UDO_LAYOUT_NHWC,
                           .tensorData = storage.elements->mutable_data()};
  return absl::OkStatus();
}

}  // namespace nnmux::ops::udo
