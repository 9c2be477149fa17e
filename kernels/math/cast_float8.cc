// Conversions between float32 and the signed 8-bit floats.
#include <algorithm>
#include <cmath>
#include <limits>

#include "kernels/math/element_loop.h"

namespace nnmux {
namespace {

constexpr uint8_t kSign = 0x80;

struct Format {
  int mantissa_bits;
  int bias;
  uint8_t largest;  // The code of the largest finite number.
  // The code of -0 is the only NaN. Otherwise the codes past `largest` are NaN, or first infinity.
  bool unsigned_zero = false;
  bool has_infinity = false;
};

float Decode(Format format, uint8_t byte) {
  const int code = byte & ~kSign;
  const int exponent = std::max(code >> format.mantissa_bits, 1);
  const int significand = code - ((exponent - 1) << format.mantissa_bits);
  float size =
      std::ldexp(static_cast<float>(significand), exponent - format.bias - format.mantissa_bits);
  if (code > format.largest || (format.unsigned_zero && byte == kSign)) {
    using Limits = std::numeric_limits<float>;
    size = format.has_infinity && code == format.largest + 1 ? Limits::infinity()
                                                             : Limits::quiet_NaN();
  }
  return (byte & kSign) != 0 ? -size : size;
}

// Rounds to nearest even.
uint8_t Encode(Format format, float x, bool saturate) {
  const uint8_t sign = std::signbit(x) ? kSign : 0;
  const uint8_t nan = format.unsigned_zero ? kSign : sign | (format.has_infinity ? 0x7e : 0x7f);
  if (std::isnan(x)) return nan;
  const float size = std::min(std::abs(x), 0x1p20f);  // Past every format's range.
  const int lowest = 1 - format.bias;
  const int power = size == 0 ? lowest : std::max(std::ilogb(size), lowest);
  // A significand that rounds up to 2 carries into the exponent.
  const int code = ((power - lowest) << format.mantissa_bits) +
                   static_cast<int>(std::rint(std::ldexp(size, format.mantissa_bits - power)));
  if (code == 0 && format.unsigned_zero) return 0;
  if (code <= format.largest || saturate) return sign | std::min<int>(code, format.largest);
  return format.has_infinity ? sign | (format.largest + 1) : nan;
}

template <Format kFormat>
ElementFunction Conversion(bool decodes) {
  const auto decode = [](uint8_t byte) { return Decode(kFormat, byte); };
  const auto encode = [](float x, ElementParameters p) { return Encode(kFormat, x, p.alpha != 0); };
  return decodes ? ElementLoop<uint8_t>(decode, kLibraryCallNanoseconds)
                 : ElementLoop<float>(encode, kLibraryCallNanoseconds);
}

}  // namespace

ElementFunction FindFloat8Cast(ElementType from, ElementType to) {
  using enum ElementType;
  const bool decodes = to == kFloat32;
  if (!decodes && from != kFloat32) return {};
  switch (decodes ? from : to) {
    case kFloat8E4M3Fn:
      return Conversion<Format{3, 7, 0x7e}>(decodes);
    case kFloat8E4M3Fnuz:
      return Conversion<Format{3, 8, 0x7f, true}>(decodes);
    case kFloat8E5M2:
      return Conversion<Format{2, 15, 0x7b, false, true}>(decodes);
    case kFloat8E5M2Fnuz:
      return Conversion<Format{2, 16, 0x7f, true}>(decodes);
    default:
      return {};
  }
}

}  // namespace nnmux
