#include "graph/import/onnx_tensor.h"

#include <algorithm>

#include "absl/strings/numbers.h"
#include "graph/import/constants.h"

namespace nnmux {
namespace {

using enum ElementType;

absl::StatusOr<ElementType> TypeFromNumber(int number, std::string_view field) {
  if (const std::optional<ElementType> type = ElementTypeFromNumber(number)) return *type;
  if (number <= 0) return Invalid(field, " is ", number, ", which names no type");
  return Unsupported(field, " ", number, " is not supported");
}

// Reads one of the typed fields, whose entries become `Stored`s: elements, or the two halves of
// complex ones.
template <typename Stored, typename Field>
absl::StatusOr<Tensor> FromField(const Field& field, std::string_view field_name, ElementType type,
                                 Shape shape, ImportBudget& budget) {
  const size_t expected = ByteSize(type, shape) / sizeof(Stored);
  if (std::cmp_not_equal(field.size(), expected)) {
    return Invalid(field_name, " has ", field.size(), " entries, expected ", expected, " for ",
                   Name(type), ToString(shape));
  }
  NNMUX_ASSIGN_OR_RETURN(Tensor tensor, AllocateConstant(type, std::move(shape), budget));
  std::transform(field.begin(), field.end(), tensor.mutable_data<Stored>(),
                 [](auto entry) { return static_cast<Stored>(entry); });
  return tensor;
}

absl::StatusOr<Tensor> FromTypedField(const onnx::Tensor& message, ElementType type,
                                      const Shape& shape, ImportBudget& budget) {
  const auto from_int32s = [&]<typename Stored>(Stored) {
    return FromField<Stored>(message.int32_data(), "int32_data", type, shape, budget);
  };
  switch (type) {
    case kFloat32:
    case kComplex64:
      return FromField<float>(message.float_data(), "float_data", type, shape, budget);
    case kFloat64:
    case kComplex128:
      return FromField<double>(message.double_data(), "double_data", type, shape, budget);
    case kInt64:
      return FromField<int64_t>(message.int64_data(), "int64_data", type, shape, budget);
    case kUint32:
      return FromField<uint32_t>(message.uint64_data(), "uint64_data", type, shape, budget);
    case kUint64:
      return FromField<uint64_t>(message.uint64_data(), "uint64_data", type, shape, budget);
    case kInt32:
      return from_int32s(int32_t{});
    case kBool:
      return from_int32s(bool{});
    default:  // The narrow types, floats too, are stored as their bits.
      return SizeOf(type) == 1 ? from_int32s(uint8_t{}) : from_int32s(uint16_t{});
  }
}

// Where element `entry` of a sparse tensor goes. `indices` are positions or rows of coordinates.
absl::StatusOr<int64_t> DensePosition(const Tensor& indices, int64_t entry, const Tensor& dense) {
  const Shape extents = indices.shape().size() == 1 ? Shape{dense.count()} : dense.shape();
  int64_t position = 0;
  for (size_t axis = 0; axis < extents.size(); ++axis) {
    const int64_t index = indices.data<int64_t>()[entry * extents.size() + axis];
    if (index < 0 || index >= extents[axis]) {
      return Invalid("sparse index ", index, " is outside ", ToString(extents));
    }
    position = position * extents[axis] + index;
  }
  return position;
}

}  // namespace

absl::StatusOr<ElementType> DeclaredType(const onnx::Type& type) {
  if (type.has_sequence_type()) return Unsupported("sequences are not supported");
  if (type.has_map_type()) return Unsupported("maps are not supported");
  if (type.has_optional_type()) return Unsupported("optionals are not supported");
  if (type.has_sparse_tensor_type()) return Unsupported("sparse tensors are not supported");
  if (type.has_opaque_type()) return Unsupported("opaque types are not supported");
  const int number = type.tensor_type().elem_type();
  return number == 0 ? kUndefined : TypeFromNumber(number, "elem_type");
}

absl::StatusOr<Port> ReadPort(const onnx::ValueInfo& info, std::string_view role) {
  const absl::StatusOr<ElementType> type = DeclaredType(info.type());
  if (!type.ok()) return WithContext(type.status(), Cat(role, " ", Quoted(info.name())));
  Port port{info.name(), *type};
  if (!info.type().tensor_type().has_shape()) return port;
  port.dimensions.emplace();
  for (const onnx::Type::Dimension& dim : info.type().tensor_type().shape().dim()) {
    // Some exporters write -1 for a dynamic dimension.
    const bool fixed = dim.has_dim_value() && dim.dim_value() >= 0;
    port.dimensions->push_back({fixed ? dim.dim_value() : Dimension::kDynamic, dim.dim_param()});
  }
  return port;
}

absl::StatusOr<Tensor> OnnxTensorReader::Read(const onnx::Tensor& message) {
  return DecodeOnce(message, message.name());
}

absl::StatusOr<Tensor> OnnxTensorReader::Read(const onnx::SparseTensor& message) {
  return DecodeOnce(message, message.values().name());
}

template <typename Message>
absl::StatusOr<Tensor> OnnxTensorReader::DecodeOnce(const Message& message,
                                                    const std::string& name) {
  if (const auto found = decoded_.find(&message); found != decoded_.end()) return found->second;
  absl::StatusOr<Tensor> tensor = Decode(message);
  if (!tensor.ok()) {
    return WithContext(tensor.status(), name.empty() ? "tensor" : Cat("tensor ", Quoted(name)));
  }
  decoded_.emplace(&message, *tensor);
  return tensor;
}

absl::StatusOr<Tensor> OnnxTensorReader::Decode(const onnx::Tensor& message) {
  if (message.has_segment()) return Unsupported("tensors in segments are not supported");
  NNMUX_ASSIGN_OR_RETURN(const ElementType type, TypeFromNumber(message.data_type(), "data_type"));
  Shape shape(message.dims().begin(), message.dims().end());
  NNMUX_ASSIGN_OR_RETURN(const size_t size, CheckedByteSize(type, shape));
  std::span<const std::byte> bytes = std::as_bytes(std::span(message.raw_data()));
  if (const auto left = raw_data_.find(&message); left != raw_data_.end()) bytes = left->second;
  if (message.data_location() == kExternalLocation) {
    NNMUX_ASSIGN_OR_RETURN(bytes, ExternalBytes(message, size));
  } else if (bytes.empty()) {
    return FromTypedField(message, type, shape, budget_);
  }
  return ConstantFromBytes(type, std::move(shape), bytes, budget_);
}

absl::StatusOr<Tensor> OnnxTensorReader::Decode(const onnx::SparseTensor& message) {
  NNMUX_ASSIGN_OR_RETURN(const Tensor values, Decode(message.values()));
  Shape shape(message.dims().begin(), message.dims().end());
  NNMUX_ASSIGN_OR_RETURN(Tensor dense, AllocateConstant(values.type(), std::move(shape), budget_));
  if (values.count() == 0) return dense;
  NNMUX_ASSIGN_OR_RETURN(const Tensor indices, Decode(message.indices()));
  const Shape positions = {values.count()};
  const Shape coordinates = {values.count(), std::ssize(dense.shape())};
  if (indices.type() != kInt64 ||
      (indices.shape() != positions && indices.shape() != coordinates)) {
    return Invalid("sparse indices are ", Name(indices.type()), ToString(indices.shape()),
                   ", expected int64", ToString(positions), " or int64", ToString(coordinates));
  }
  const size_t size = SizeOf(values.type());
  for (int64_t entry = 0; entry < values.count(); ++entry) {
    NNMUX_ASSIGN_OR_RETURN(const int64_t position, DensePosition(indices, entry, dense));
    std::copy_n(values.data() + entry * size, size, dense.mutable_data() + position * size);
  }
  return dense;
}

absl::StatusOr<std::span<const std::byte>> OnnxTensorReader::ExternalBytes(
    const onnx::Tensor& message, size_t size) {
  std::string location;
  uint64_t offset = 0;
  uint64_t length = size;
  for (const onnx::Entry& entry : message.external_data()) {
    if (entry.key() == "location") location = entry.value();
    if (entry.key() != "offset" && entry.key() != "length") continue;
    if (!absl::SimpleAtoi(entry.value(), entry.key() == "offset" ? &offset : &length)) {
      return Invalid("external data's ", entry.key(), " is ", Quoted(entry.value()),
                     ", expected a number of bytes");
    }
  }
  if (location.empty()) return Invalid("external data has no location");
  NNMUX_ASSIGN_OR_RETURN(const std::span<const std::byte> file, ExternalFile(location));
  if (offset > file.size() || length > file.size() - offset) {
    return Invalid("needs ", length, " bytes at offset ", offset, " of ", Quoted(location),
                   ", which has ", file.size());
  }
  return file.subspan(offset, length);
}

absl::StatusOr<std::span<const std::byte>> OnnxTensorReader::ExternalFile(
    const std::string& location) {
  if (const auto found = files_.find(location); found != files_.end()) return found->second;
  const std::string label = Cat("external file ", Quoted(location));
  if (!read_external_file_) return Invalid(label, " was not supplied");
  const absl::StatusOr<std::span<const std::byte>> file = read_external_file_(location);
  if (!file.ok()) return WithContext(file.status(), label);
  budget_.AllowFor(file->size());
  return files_[location] = *file;
}

}  // namespace nnmux
