#include "base/element_type.h"

#include <array>
#include <bit>
#include <cmath>

namespace nnmux {
namespace {

enum class Kind { kOther, kFloat, kInteger };

struct Facts {
  std::string_view name;
  size_t size = 0;
  Kind kind = Kind::kOther;
};

constexpr auto kFacts = std::to_array<Facts>({
    {"undefined"},
    {"float32", 4, Kind::kFloat},
    {"uint8", 1, Kind::kInteger},
    {"int8", 1, Kind::kInteger},
    {"uint16", 2, Kind::kInteger},
    {"int16", 2, Kind::kInteger},
    {"int32", 4, Kind::kInteger},
    {"int64", 8, Kind::kInteger},
    {"string"},
    {"bool", 1},
    {"float16", 2, Kind::kFloat},
    {"float64", 8, Kind::kFloat},
    {"uint32", 4, Kind::kInteger},
    {"uint64", 8, Kind::kInteger},
    {"complex64", 8},
    {"complex128", 16},
    {"bfloat16", 2, Kind::kFloat},
    {"float8_e4m3fn", 1},
    {"float8_e4m3fnuz", 1},
    {"float8_e5m2", 1},
    {"float8_e5m2fnuz", 1},
    {"uint4"},
    {"int4"},
    {"float4_e2m1"},
    {"float8_e8m0", 1},
    {"uint2"},
    {"int2"},
    {"float6_e2m3"},
    {"float6_e3m2"},
});

const Facts& FactsOf(ElementType type) {
  const auto index = static_cast<size_t>(type);
  return kFacts[index < kFacts.size() ? index : 0];
}

// Clang has no _Float16 on x86 before version 15, and GCC has __fp16 only on Arm.
#if defined(__clang__) || defined(__aarch64__)
using Half = __fp16;
#else
using Half = _Float16;
#endif

}  // namespace

std::optional<ElementType> ElementTypeFromNumber(int64_t number) {
  if (number <= 0 || number >= std::ssize(kFacts)) return std::nullopt;
  return static_cast<ElementType>(number);
}

std::string_view Name(ElementType type) { return FactsOf(type).name; }
size_t SizeOf(ElementType type) { return FactsOf(type).size; }
bool IsFloat(ElementType type) { return FactsOf(type).kind == Kind::kFloat; }
bool IsInteger(ElementType type) { return FactsOf(type).kind == Kind::kInteger; }

float Float16ToFloat(uint16_t bits) { return __builtin_bit_cast(Half, bits); }

uint16_t FloatToFloat16(float value) {
  return __builtin_bit_cast(uint16_t, static_cast<Half>(value));
}

float Bfloat16ToFloat(uint16_t bits) { return std::bit_cast<float>(uint32_t{bits} << 16); }

uint16_t FloatToBfloat16(float value) {
  const auto bits = std::bit_cast<uint32_t>(value);
  constexpr uint32_t kQuietBit = 0x40;
  if (std::isnan(value)) return static_cast<uint16_t>(bits >> 16 | kQuietBit);
  return static_cast<uint16_t>((bits + 0x7fff + (bits >> 16 & 1)) >> 16);
}

}  // namespace nnmux
