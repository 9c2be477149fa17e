#include "graph/import/tflite_file.h"

#include <algorithm>
#include <cmath>

#include "base/checked.h"
#include "graph/import/constants.h"

namespace nnmux {
namespace {

using enum ElementType;

absl::StatusOr<ElementType> TypeOf(const tflite::Tensor& tensor) {
  // In the order of tflite::Type.
  constexpr ElementType kTypes[] = {kFloat32, kFloat16,    kInt32,  kUint8,     kInt64,
                                    kString,  kBool,       kInt16,  kComplex64, kInt8,
                                    kFloat64, kComplex128, kUint64, kUndefined, kUndefined,
                                    kUint32,  kUint16,     kInt8,   kBfloat16};
  const int number = static_cast<int>(tensor.type());
  if (number < 0 || number >= std::ssize(kTypes)) {
    return Unsupported("type ", number, " is not supported");
  }
  if (SizeOf(kTypes[number]) == 0) {
    return Unsupported("type ", tflite::EnumNameType(tensor.type()), " is not supported");
  }
  return kTypes[number];
}

absl::Status ReadQuantization(const tflite::Quantization& stored, TfliteTensor& tensor) {
  if (stored.details_type() != 0) {
    return Unsupported("block-wise and custom quantisation are not supported");
  }
  const int64_t count = Count(stored.scale());
  const bool levels = tensor.type == kInt8 || tensor.type == kUint8 || tensor.type == kInt16;
  // A bias's own scale is never read, and a lone scale of 0 stands for none.
  if (!levels || count == 0 || (count == 1 && stored.scale()->Get(0) == 0)) return absl::OkStatus();
  tensor.scales.assign(stored.scale()->begin(), stored.scale()->end());
  for (const float scale : tensor.scales) {
    if (!std::isfinite(scale) || scale < 0) return Invalid("a scale is ", scale, ", expected > 0");
  }
  tensor.zero_points = ToInts(stored.zero_point());
  if (tensor.zero_points.size() <= 1) {
    tensor.zero_points = Ints(count, tensor.zero_points.empty() ? 0 : tensor.zero_points[0]);
  }
  if (std::ssize(tensor.zero_points) != count) {
    return Invalid("has ", tensor.zero_points.size(), " zero points, expected ", count);
  }
  const int64_t level_count = tensor.type == kInt16 ? 1 << 16 : 1 << 8;
  const int64_t lowest = tensor.type == kUint8 ? 0 : -level_count / 2;
  for (const int64_t zero_point : tensor.zero_points) {
    if (zero_point < lowest || zero_point >= lowest + level_count) {
      return Invalid("zero point ", zero_point, " is outside ", Name(tensor.type));
    }
  }
  if (count == 1) return absl::OkStatus();
  NNMUX_ASSIGN_OR_RETURN(tensor.axis,
                         NormalizeAxis(stored.quantized_dimension(), tensor.extents.size()));
  return absl::OkStatus();
}

absl::StatusOr<TfliteTensor> ReadDeclaration(const tflite::Tensor& tensor) {
  TfliteTensor result{flatbuffers::GetString(tensor.name())};
  NNMUX_ASSIGN_OR_RETURN(result.type, TypeOf(tensor));
  result.variable = tensor.is_variable();
  const bool has_signature = Count(tensor.shape_signature()) == Count(tensor.shape());
  result.extents = ToInts(has_signature ? tensor.shape_signature() : tensor.shape());
  if (result.extents.size() > kMaxRank) {
    return OverLimit("has rank ", result.extents.size(), ", more than ", kMaxRank);
  }
  for (const int64_t extent : result.extents) {
    if (extent < -1) return Invalid("has shape ", ToString(result.extents));
  }
  if (tensor.quantization() != nullptr) {
    NNMUX_RETURN_IF_ERROR(ReadQuantization(*tensor.quantization(), result));
  }
  return result;
}

// Each byte holds two signed elements, the first in its low half.
absl::StatusOr<Tensor> WidenInt4(Shape shape, std::span<const std::byte> bytes,
                                 ImportBudget& budget) {
  const int64_t count = ElementCount(shape);
  if (std::ssize(bytes) != DivideRoundingUp(count, 2)) {
    return Invalid("has ", bytes.size(), " bytes of data for int4", ToString(shape));
  }
  NNMUX_ASSIGN_OR_RETURN(Tensor tensor, AllocateConstant(kInt8, std::move(shape), budget));
  for (int64_t i = 0; i < count; ++i) {
    const int half = (static_cast<int>(bytes[i / 2]) >> (i % 2 * 4)) & 0xf;
    tensor.mutable_data<int8_t>()[i] = static_cast<int8_t>(half < 8 ? half : half - 16);
  }
  return tensor;
}

// Zeros, but for int8, which LiteRT fills with its zero point.
absl::StatusOr<Tensor> InitialValue(const tflite::Tensor& variable, Shape shape,
                                    ImportBudget& budget) {
  NNMUX_ASSIGN_OR_RETURN(const TfliteTensor declared, ReadDeclaration(variable));
  NNMUX_ASSIGN_OR_RETURN(Tensor tensor, AllocateConstant(declared.type, std::move(shape), budget));
  if (declared.type == kInt8 && declared.quantized()) {
    std::fill_n(tensor.mutable_data<int8_t>(), tensor.count(), declared.zero_points[0]);
  }
  return tensor;
}

template <typename T>
absl::StatusOr<T> Naming(const tflite::Tensor& tensor, absl::StatusOr<T> result) {
  if (result.ok()) return result;
  return WithContext(result.status(),
                     Cat("tensor ", Quoted(flatbuffers::GetStringView(tensor.name()))));
}

}  // namespace

TfliteFile::TfliteFile(std::span<const std::byte> bytes, const tflite::Model& root)
    : bytes_(bytes), root_(root) {
  budget_.AllowFor(bytes.size());
}

absl::StatusOr<TfliteTensor> TfliteFile::Describe(const tflite::Tensor& tensor) {
  // Each use of a tensor becomes a few nodes, and constants for its scales.
  const int64_t scales = tensor.quantization() ? Count(tensor.quantization()->scale()) : 0;
  NNMUX_RETURN_IF_ERROR(budget_.Charge(2 * ImportBudget::kNodeBytes + sizeof(int64_t) * scales +
                                       8 * flatbuffers::GetStringView(tensor.name()).size()));
  return Naming(tensor, ReadDeclaration(tensor));
}

absl::StatusOr<std::optional<Tensor>> TfliteFile::Constant(const tflite::Tensor& tensor) {
  return Naming(tensor, ReadConstant(tensor));
}

absl::StatusOr<std::span<const std::byte>> TfliteFile::BufferBytes(uint32_t index) const {
  if (index == 0) return std::span<const std::byte>();  // Stands for "none".
  NNMUX_ASSIGN_OR_RETURN(const tflite::Buffer* buffer, At(root_.buffers(), index, "buffer"));
  if (buffer->offset() <= 1) {
    if (buffer->data() == nullptr) return std::span<const std::byte>();
    return std::as_bytes(std::span(buffer->data()->data(), buffer->data()->size()));
  }
  if (buffer->offset() > bytes_.size() || buffer->size() > bytes_.size() - buffer->offset()) {
    return Invalid("needs ", buffer->size(), " bytes at offset ", buffer->offset(),
                   ", but the file is cut short at ", bytes_.size());
  }
  return bytes_.subspan(buffer->offset(), buffer->size());
}

absl::StatusOr<std::optional<Tensor>> TfliteFile::ReadConstant(const tflite::Tensor& tensor) {
  if (tensor.sparsity() != nullptr) return Unsupported("sparse tensors are not supported");
  if (tensor.external_buffer() != 0) return Unsupported("external buffers are not supported");
  NNMUX_ASSIGN_OR_RETURN(const ElementType type, TypeOf(tensor));
  const Shape shape = ToInts(tensor.shape());
  NNMUX_RETURN_IF_ERROR(CheckShape(type, shape));
  NNMUX_ASSIGN_OR_RETURN(const std::span<const std::byte> bytes, BufferBytes(tensor.buffer()));
  if (tensor.is_variable()) {
    if (!bytes.empty()) return Unsupported("a variable tensor with data is not supported");
    return InitialValue(tensor, shape, budget_);
  }
  if (bytes.empty() && ElementCount(shape) > 0) return std::nullopt;

  const std::tuple key(tensor.buffer(), tensor.type(), ElementCount(shape));
  if (const auto found = constants_.find(key); found != constants_.end()) {
    return found->second.Reshaped(shape);
  }
  NNMUX_ASSIGN_OR_RETURN(Tensor constant, tensor.type() == tflite::Type::INT4
                                              ? WidenInt4(shape, bytes, budget_)
                                              : ConstantFromBytes(type, shape, bytes, budget_));
  constants_.emplace(key, constant);
  return constant;
}

}  // namespace nnmux
