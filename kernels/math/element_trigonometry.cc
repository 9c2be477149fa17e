// The circular functions and their inverses on float32 vectors, each within 5 ulp.
#include <cmath>
#include <numbers>

#include "kernels/math/element_function.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/math/element_trigonometry.cc"
#include <hwy/foreach_target.h>  // Must come before the other per-target headers.

#include "kernels/simd/math-inl.h"
#include "kernels/simd/partial-inl.h"

HWY_BEFORE_NAMESPACE();
namespace nnmux::HWY_NAMESPACE {
namespace {

using D = hn::ScalableTag<float>;
using V = hn::Vec<D>;
constexpr D kD;
constexpr hn::RebindToUnsigned<D> kBits;
constexpr float kPi = std::numbers::pi_v<float>;

HWY_INLINE V All(float value) { return hn::Set(kD, value); }

// A right angle is subtracted in four parts. The first three have 11 bits, so that their products
// with up to 2^13 are exact even without a fused multiply-add.
constexpr float kLargestAngle = 12'000;
constexpr long double RightAngleTo(int bits) {
  const auto scale = static_cast<long double>(int64_t{1} << (bits - 1));
  return static_cast<int64_t>(std::numbers::pi_v<long double> / 2 * scale) / scale;
}
constexpr float kRightAngleParts[] = {
    RightAngleTo(11), RightAngleTo(22) - RightAngleTo(11), RightAngleTo(33) - RightAngleTo(22),
    static_cast<float>(std::numbers::pi_v<long double> / 2 - RightAngleTo(33))};

// An angle of at most kLargestAngle, as whole right angles and a rest of at most half of one.
class Angle {
 public:
  HWY_INLINE explicit Angle(V x) {
    // Adding 1.5 * 2^23 rounds to an integer in the low bits.
    const V biased = hn::MulAdd(x, All(2 / kPi), All(0x1.8p23f));
    const V whole = biased - All(0x1.8p23f);
    quarters_ = hn::BitCast(kBits, biased);
#pragma GCC unroll 4
    for (const float part : kRightAngleParts) x = hn::NegMulAdd(whole, All(part), x);
    // Taylor's series.
    sine_ = x * Polynomial(kD, x * x, 1.0f, -1.0f / 6, 1.0f / 120, -1.0f / 5040, 1.0f / 362880);
    cosine_ = Polynomial(kD, x * x, 1.0f, -0.5f, 1.0f / 24, -1.0f / 720, 1.0f / 40320);
  }

  // The sine of this angle and `more` right ones.
  HWY_INLINE V Sine(uint32_t more) const {
    const auto quarters = quarters_ + hn::Set(kBits, more);
    const auto odd = hn::RebindMask(kD, hn::TestBit(quarters, hn::Set(kBits, 1)));
    const V sign = hn::And(hn::BitCast(kD, hn::ShiftLeft<30>(quarters)), hn::SignBit(kD));
    return hn::Xor(hn::IfThenElse(odd, cosine_, sine_), sign);
  }

 private:
  hn::Vec<decltype(kBits)> quarters_;
  V sine_;
  V cosine_;
};

// `y`, with the lanes whose angle `x` is too large taken from libm.
HWY_NOINLINE V WithLargeAngles(V x, V y, float (*function)(float)) {
  HWY_ALIGN float angles[hn::MaxLanes(kD)];
  HWY_ALIGN float results[hn::MaxLanes(kD)];
  hn::Store(x, kD, angles);
  hn::Store(y, kD, results);
  for (size_t lane = 0; lane < hn::Lanes(kD); ++lane) {
    if (std::abs(angles[lane]) > kLargestAngle) results[lane] = function(angles[lane]);
  }
  return hn::Load(kD, results);
}

HWY_INLINE V ForAnyAngle(V x, V y, float (*function)(float)) {
  if (HWY_LIKELY(hn::AllFalse(kD, hn::Abs(x) > All(kLargestAngle)))) return y;
  return WithLargeAngles(x, y, function);
}

HWY_INLINE V Sin(V x) { return ForAnyAngle(x, Angle(x).Sine(0), sinf); }
HWY_INLINE V Cos(V x) { return ForAnyAngle(x, Angle(x).Sine(1), cosf); }
HWY_INLINE V Tan(V x) {
  const Angle angle(x);
  return ForAnyAngle(x, angle.Sine(0) / angle.Sine(1), tanf);
}

// The angle of the point (x, y) of the first quadrant. It is measured from the nearest of the axes
// and the diagonal, where Taylor's series converges quickly.
HWY_INLINE V AngleOf(V x, V y) {
  const V slope = All(std::numbers::sqrt2_v<float> - 1);
  const auto flat = y < x * slope;
  const auto steep = x < y * slope;
  const V t = hn::IfThenElse(flat, y, hn::IfThenElse(steep, hn::Neg(x), y - x)) /
              hn::IfThenElse(flat, x, hn::IfThenElse(steep, y, y + x));
  const V start = hn::IfThenZeroElse(flat, hn::IfThenElse(steep, All(kPi / 2), All(kPi / 4)));
  const V series = Polynomial(kD, t * t, 1.0f, -1.0f / 3, 1.0f / 5, -1.0f / 7, 1.0f / 9, -1.0f / 11,
                              1.0f / 13, -1.0f / 15);
  return hn::MulAdd(t, series, start);
}

// The other side of a right triangle whose hypotenuse is 1.
HWY_INLINE V OtherSide(V x) { return hn::Sqrt((All(1) - x) * (All(1) + x)); }

HWY_INLINE V Atan(V x) { return hn::CopySign(AngleOf(All(1), hn::Abs(x)), x); }
HWY_INLINE V Asin(V x) { return hn::CopySign(AngleOf(OtherSide(x), hn::Abs(x)), x); }
HWY_INLINE V Acos(V x) {
  const V acute = AngleOf(hn::Abs(x), OtherSide(x));
  return hn::IfThenElse(x < All(0), All(kPi) - acute, acute);
}

template <V (*kFunction)(V)>
void Run(const ElementBlock& block) {
  const auto* input = static_cast<const float*>(block.inputs[0]);
  auto* output = static_cast<float*>(block.output);
  ForEachVector(kD, block.count, [&](size_t at, size_t lanes) NNMUX_SIMD_LAMBDA {
    StoreUpTo(kFunction(LoadUpTo(kD, input + at, lanes)), kD, output + at, lanes);
  });
}

}  // namespace

ElementFunction TrigonometryForTarget(std::string_view name) {
  constexpr double kInverseNanoseconds = 0.7;
  // Between the 0.5 ns of an ordinary angle and the 8 ns of a large one.
  constexpr double kCircularNanoseconds = 2;
  if (name == "Sin") return {Run<Sin>, kCircularNanoseconds};
  if (name == "Cos") return {Run<Cos>, kCircularNanoseconds};
  if (name == "Tan") return {Run<Tan>, kCircularNanoseconds};
  if (name == "Asin") return {Run<Asin>, kInverseNanoseconds};
  if (name == "Acos") return {Run<Acos>, kInverseNanoseconds};
  if (name == "Atan") return {Run<Atan>, kInverseNanoseconds};
  return {};
}

}  // namespace nnmux::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace nnmux {

HWY_EXPORT(TrigonometryForTarget);

ElementFunction FindVectorTrigonometry(std::string_view name) {
  return HWY_DYNAMIC_DISPATCH(TrigonometryForTarget)(name);
}

}  // namespace nnmux
#endif
