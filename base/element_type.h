#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string_view>

namespace nnmux {

// The numbers are those of ONNX's TensorProto.DataType, and appear in the public API.
enum class ElementType : int32_t {
  kUndefined = 0,
  kFloat32 = 1,
  kUint8 = 2,
  kInt8 = 3,
  kUint16 = 4,
  kInt16 = 5,
  kInt32 = 6,
  kInt64 = 7,
  kString = 8,
  kBool = 9,  // One byte. Clients' bytes may hold any value: non-zero is true.
  kFloat16 = 10,
  kFloat64 = 11,
  kUint32 = 12,
  kUint64 = 13,
  kComplex64 = 14,
  kComplex128 = 15,
  kBfloat16 = 16,
  kFloat8E4M3Fn = 17,
  kFloat8E4M3Fnuz = 18,
  kFloat8E5M2 = 19,
  kFloat8E5M2Fnuz = 20,
  kUint4 = 21,
  kInt4 = 22,
  kFloat4E2M1 = 23,
  kFloat8E8M0 = 24,
  kUint2 = 25,
  kInt2 = 26,
  kFloat6E2M3 = 27,
  kFloat6E3M2 = 28,
};

// Empty for kUndefined and for numbers that name no type.
std::optional<ElementType> ElementTypeFromNumber(int64_t number);

// NumPy's spelling where it has one: "float32", "uint8", "bool".
std::string_view Name(ElementType type);

// Bytes per element. 0 for the types that tensors cannot hold: undefined, strings, and those
// narrower than a byte.
size_t SizeOf(ElementType type);

// float16, bfloat16, float32 or float64.
bool IsFloat(ElementType type);
// Signed or unsigned, of 8 to 64 bits; not bool.
bool IsInteger(ElementType type);

template <typename T>
inline constexpr ElementType kTypeOf = ElementType::kUndefined;
template <>
inline constexpr ElementType kTypeOf<float> = ElementType::kFloat32;
template <>
inline constexpr ElementType kTypeOf<double> = ElementType::kFloat64;
template <>
inline constexpr ElementType kTypeOf<int8_t> = ElementType::kInt8;
template <>
inline constexpr ElementType kTypeOf<int16_t> = ElementType::kInt16;
template <>
inline constexpr ElementType kTypeOf<int32_t> = ElementType::kInt32;
template <>
inline constexpr ElementType kTypeOf<int64_t> = ElementType::kInt64;
template <>
inline constexpr ElementType kTypeOf<uint8_t> = ElementType::kUint8;
template <>
inline constexpr ElementType kTypeOf<uint16_t> = ElementType::kUint16;
template <>
inline constexpr ElementType kTypeOf<uint32_t> = ElementType::kUint32;
template <>
inline constexpr ElementType kTypeOf<uint64_t> = ElementType::kUint64;

// Calls `visit(T{})` with the C++ type of `type`, where bool is uint8_t. Returns false, without
// a call, for types that C++ lacks.
template <typename Visitor>
bool VisitNativeType(ElementType type, Visitor&& visit) {
  const auto is = [&]<typename T>(T zero) { return type == kTypeOf<T> && (visit(zero), true); };
  if (type == ElementType::kBool) type = ElementType::kUint8;
  return is(float{}) || is(double{}) || is(int8_t{}) || is(int16_t{}) || is(int32_t{}) ||
         is(int64_t{}) || is(uint8_t{}) || is(uint16_t{}) || is(uint32_t{}) || is(uint64_t{});
}

// Conversions between float and the bits of the 16-bit float types, rounding to nearest even.
float Float16ToFloat(uint16_t bits);
uint16_t FloatToFloat16(float value);
float Bfloat16ToFloat(uint16_t bits);
uint16_t FloatToBfloat16(float value);

}  // namespace nnmux
