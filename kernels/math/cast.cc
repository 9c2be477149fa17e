// Conversions between element types.
#include "kernels/math/element_loop.h"

namespace nnmux {
namespace {

// The types that C++ lacks, or whose C++ form may not hold arbitrary bytes.
enum class Truth : uint8_t {};
enum class Half : uint16_t {};
enum class Brain : uint16_t {};

template <typename T>
auto Decode(T value) {
  if constexpr (std::is_same_v<T, Truth>) {
    return static_cast<uint8_t>(value != Truth{0});
  } else if constexpr (std::is_same_v<T, Half>) {
    return Float16ToFloat(static_cast<uint16_t>(value));
  } else if constexpr (std::is_same_v<T, Brain>) {
    return Bfloat16ToFloat(static_cast<uint16_t>(value));
  } else {
    return value;
  }
}

template <typename To, typename From>
To Encode(From value) {
  if constexpr (std::is_same_v<To, Truth>) {
    return Truth{value != 0};
  } else if constexpr (std::is_same_v<To, Half>) {
    return Half{FloatToFloat16(static_cast<float>(value))};
  } else if constexpr (std::is_same_v<To, Brain>) {
    return Brain{FloatToBfloat16(static_cast<float>(value))};
  } else {
    return ConvertNumber<To>(value);
  }
}

template <typename Visitor>
void VisitCastType(ElementType type, const Visitor& visit) {
  if (type == ElementType::kBool) return visit(Truth());
  if (type == ElementType::kFloat16) return visit(Half());
  if (type == ElementType::kBfloat16) return visit(Brain());
  VisitNativeType(type, visit);
}

template <typename From, typename To>
ElementFunction CastLoop() {
  return ElementLoop<From>([](From value) { return Encode<To>(Decode(value)); });
}

}  // namespace

ElementFunction FindScalarCast(ElementType from, ElementType to) {
  ElementFunction function;
  VisitCastType(from, [&]<typename From>(From) {
    VisitCastType(to, [&]<typename To>(To) {
      // Integers wrap, so a result has the same bits whether it is signed or not.
      if constexpr (std::is_integral_v<From> && std::is_integral_v<To>) {
        function = CastLoop<From, std::make_unsigned_t<To>>();
      } else {
        function = CastLoop<From, To>();
      }
    });
  });
  // These cost a call for each element.
  if ((IsFloat(from) && SizeOf(from) == 2) || (IsFloat(to) && SizeOf(to) == 2))
    function.nanoseconds = 5;
  return function;
}

}  // namespace nnmux
