#include "graph/tensor.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <limits>
#include <new>

#include "graph/growth.h"

namespace nnmux {
namespace {

template <typename T>
T SaturatingCast(double value) {
  if constexpr (std::is_integral_v<T>) {
    using Limits = std::numeric_limits<T>;
    if (std::isnan(value)) return 0;
    if (value <= static_cast<double>(Limits::min())) return Limits::min();
    if (value >= static_cast<double>(Limits::max())) return Limits::max();
  }
  return static_cast<T>(value);
}

struct CountedBytes : AlignedBytes {
  explicit CountedBytes(AlignedBytes bytes) : AlignedBytes(std::move(bytes)) {
    GrowthLimit::Count(size());
  }
  CountedBytes(const CountedBytes&) = delete;
  CountedBytes& operator=(const CountedBytes&) = delete;
  ~CountedBytes() { GrowthLimit::Discount(size()); }
};

}  // namespace

Tensor::Tensor(ElementType type, Shape shape, AlignedBytes bytes)
    : type_(type),
      shape_(std::move(shape)),
      bytes_(std::make_shared<CountedBytes>(std::move(bytes))) {}

absl::StatusOr<Tensor> Tensor::Allocate(ElementType type, Shape shape) {
  if (SizeOf(type) == 0) return Unsupported(Name(type), " tensors are not supported");
  NNMUX_RETURN_IF_ERROR(CheckShape(type, shape));
  NNMUX_ASSIGN_OR_RETURN(AlignedBytes bytes, AlignedBytes::Allocate(ByteSize(type, shape)));
  return Tensor(type, std::move(shape), std::move(bytes));
}

Tensor Tensor::Copy(ElementType type, Shape shape, const void* values) {
  const size_t size = ByteSize(type, shape);
  absl::StatusOr<AlignedBytes> bytes = AlignedBytes::Allocate(size);
  if (!bytes.ok()) throw std::bad_alloc();  // As copying any container would.
  std::copy_n(static_cast<const std::byte*>(values), size, bytes->data());
  return {type, std::move(shape), *std::move(bytes)};
}

Tensor Tensor::Scalar(ElementType type, double value) {
  alignas(double) std::byte bytes[2 * sizeof(double)] = {};
  const auto store = [&](auto element) { std::memcpy(bytes, &element, sizeof element); };
  if (type == ElementType::kFloat16) store(FloatToFloat16(static_cast<float>(value)));
  if (type == ElementType::kBfloat16) store(FloatToBfloat16(static_cast<float>(value)));
  if (type == ElementType::kBool) value = value != 0 ? 1 : 0;
  VisitNativeType(type, [&]<typename T>(T) { store(SaturatingCast<T>(value)); });
  return Copy(type, {}, bytes);
}

Tensor Tensor::Reshaped(Shape shape) const {
  Tensor reshaped = *this;
  reshaped.shape_ = std::move(shape);
  return reshaped;
}

double Tensor::DoubleAt(int64_t index) const {
  if (type_ == ElementType::kFloat16) return Float16ToFloat(data<uint16_t>()[index]);
  if (type_ == ElementType::kBfloat16) return Bfloat16ToFloat(data<uint16_t>()[index]);
  double value = 0;
  VisitNativeType(type_, [&]<typename T>(T) { value = static_cast<double>(data<T>()[index]); });
  return value;
}

Ints Tensor::ToInts() const {
  if (type_ == ElementType::kInt64) return {data<int64_t>(), data<int64_t>() + count()};
  Ints ints(count());
  for (int64_t i = 0; i < std::ssize(ints); ++i) ints[i] = SaturatingCast<int64_t>(DoubleAt(i));
  return ints;
}

std::vector<float> Tensor::ToFloats() const {
  if (type_ == ElementType::kFloat32) return {data<float>(), data<float>() + count()};
  std::vector<float> floats(count());
  for (int64_t i = 0; i < std::ssize(floats); ++i) floats[i] = static_cast<float>(DoubleAt(i));
  return floats;
}

bool Tensor::operator==(const Tensor& other) const {
  return type_ == other.type_ && shape_ == other.shape_ &&
         (bytes_ == other.bytes_ || std::memcmp(data(), other.data(), byte_size()) == 0);
}

}  // namespace nnmux
