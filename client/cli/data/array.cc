#include "client/cli/data/array.h"

#include <cmath>
#include <cstring>
#include <limits>
#include <utility>

namespace nnmux::cli {
namespace {

template <typename T>
T Load(const std::string& bytes, int64_t index) {
  T value;
  std::memcpy(&value, bytes.data() + index * sizeof(T), sizeof(T));
  return value;
}

template <typename T>
void Store(std::string& bytes, int64_t index, T value) {
  std::memcpy(bytes.data() + index * sizeof(T), &value, sizeof(T));
}

template <typename T>
T Narrow(double value) {
  if constexpr (std::is_integral_v<T>) {
    using Limits = std::numeric_limits<T>;
    if (!(value > static_cast<double>(Limits::min()))) return Limits::min();
    if (value >= static_cast<double>(Limits::max())) return Limits::max();
    return static_cast<T>(std::round(value));
  } else {
    return static_cast<T>(value);
  }
}

}  // namespace

absl::StatusOr<Array> Array::Zeros(ElementType type, Shape shape) {
  NNMUX_RETURN_IF_ERROR(CheckShape(type, shape));
  std::string bytes(ByteSize(type, shape), '\0');
  return Array{type, std::move(shape), std::move(bytes)};
}

bool Array::IsNumeric() const {
  return IsFloat(type) || IsInteger(type) || type == ElementType::kBool;
}

double Array::Get(int64_t index) const {
  if (type == ElementType::kFloat16) return Float16ToFloat(Load<uint16_t>(bytes, index));
  if (type == ElementType::kBfloat16) return Bfloat16ToFloat(Load<uint16_t>(bytes, index));
  double value = 0;
  VisitNativeType(type, [&]<typename T>(T) { value = static_cast<double>(Load<T>(bytes, index)); });
  return value;
}

void Array::Set(int64_t index, double value) {
  if (type == ElementType::kFloat16) Store(bytes, index, FloatToFloat16(Narrow<float>(value)));
  if (type == ElementType::kBfloat16) Store(bytes, index, FloatToBfloat16(Narrow<float>(value)));
  VisitNativeType(type, [&]<typename T>(T) { Store(bytes, index, Narrow<T>(value)); });
}

std::string TypeAndShape(const Array& array) {
  return Cat(Name(array.type), ToString(array.shape));
}

}  // namespace nnmux::cli
