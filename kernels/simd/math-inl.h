// Functions of float32 vectors. NaN gives NaN, and an infinity gives the function's limit.
// The coefficients are minimax fits for relative error.
// Compiled once for each target: include it after hwy/foreach_target.h.
#if defined(NNMUX_SIMD_MATH_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef NNMUX_SIMD_MATH_INL_H
#undef NNMUX_SIMD_MATH_INL_H
#else
#define NNMUX_SIMD_MATH_INL_H
#endif

#include <hwy/highway.h>

#include <limits>
#include <numbers>

HWY_BEFORE_NAMESPACE();
namespace nnmux::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

// max(x, low) and min(x, high), which are NaN where `x` is. hn::Max and hn::Min treat NaN
// differently on each architecture; x86 returns the second operand.
template <class V>
HWY_INLINE V AtLeast(V x, V low) {
#if HWY_ARCH_X86
  return hn::Max(low, x);
#else
  return hn::IfThenElse(x < low, low, x);
#endif
}

template <class V>
HWY_INLINE V AtMost(V x, V high) {
#if HWY_ARCH_X86
  return hn::Min(high, x);
#else
  return hn::IfThenElse(x > high, high, x);
#endif
}

template <class D, class V>
HWY_INLINE V Clamped(D d, V x, float low, float high) {
  return AtMost(AtLeast(x, hn::Set(d, low)), hn::Set(d, high));
}

// first + x * (second + x * (...))
template <class D, class V, class... Rest>
HWY_INLINE V Polynomial(D d, [[maybe_unused]] V x, float first, Rest... rest) {
  if constexpr (sizeof...(rest) == 0) {
    return hn::Set(d, first);
  } else {
    return hn::MulAdd(Polynomial(d, x, rest...), x, hn::Set(d, first));
  }
}

// ln 2 in two parts. The first has 9 bits, so that its product with an exponent is exact.
inline constexpr float kLn2High = 355.0f / 512;
inline constexpr float kLn2Low = static_cast<float>(std::numbers::ln2 - kLn2High);

// Within 2 ulp. Results under 2e-38 are 0, which keeps slow denormals out of what follows.
template <class D, class V>
HWY_INLINE V Exp(D d, V x) {
  // e^x = 2^(n-1) * 2e^r, with n = round(x / ln 2) in [-126, 128]. Adding 1.5 * 2^23 rounds to an
  // integer in the low bits, and 126 more makes that the exponent field of 2^(n-1).
  const V bias = hn::Set(d, 0x1.8p23f + 126);
  x = Clamped(d, x, -87.3f, 88.9f);
  const V biased = hn::MulAdd(x, hn::Set(d, std::numbers::log2e_v<float>), bias);
  const V n = biased - bias;
  const V r = hn::NegMulAdd(n, hn::Set(d, kLn2Low), hn::NegMulAdd(n, hn::Set(d, kLn2High), x));
  const V scale = hn::BitCast(d, hn::ShiftLeft<23>(hn::BitCast(hn::RebindToUnsigned<D>(), biased)));
  return scale * Polynomial(d, r, 2.0f, 2.0f, 0.999999962f, 0.333330122f, 0.0833342727f,
                            0.0167381613f, 0.00277777772f);
}

// Within 3 ulp, for denormals too.
template <class D, class V>
HWY_INLINE V Log(D d, V x) {
  using Limits = std::numeric_limits<float>;
  const hn::RebindToSigned<D> di;
  const V one = hn::Set(d, 1);
  // x = 2^n * m, with m in [sqrt(1/2), sqrt(2)).
  const auto denormal = x < hn::Set(d, Limits::min());
  const auto bits = hn::BitCast(di, hn::IfThenElse(denormal, x * hn::Set(d, 0x1p23f), x));
  const auto root_half = hn::BitCast(di, hn::Set(d, std::numbers::sqrt2_v<float> / 2));
  const auto exponent = hn::ShiftRight<23>(bits - root_half);
  const V m = hn::BitCast(d, bits - hn::ShiftLeft<23>(exponent));
  const V n = hn::ConvertTo(d, exponent) - hn::IfThenElseZero(denormal, hn::Set(d, 23));
  // ln m = 2 atanh(s), by its series, since |s| < 0.172.
  const V s = (m - one) / (m + one);
  const V log_m = s * Polynomial(d, s * s, 2.0f, 2.0f / 3, 2.0f / 5, 2.0f / 7, 2.0f / 9);
  V y = hn::MulAdd(n, hn::Set(d, kLn2High), hn::MulAdd(n, hn::Set(d, kLn2Low), log_m));
  y = hn::IfThenElse(x < hn::Set(d, Limits::infinity()), y, x);
  y = hn::IfThenElse(x == hn::Zero(d), hn::Set(d, -Limits::infinity()), y);
  return hn::IfThenElse(x < hn::Zero(d), hn::Set(d, Limits::quiet_NaN()), y);
}

// Within 7 ulp, and never past 1.
template <class D, class V>
HWY_INLINE V Erf(D d, V x) {
  // The fit reaches 1 before 4, and stays above it up to the clamp.
  x = Clamped(d, x, -4.5f, 4.5f);
  const V t = x * x;
  const V p = Polynomial(d, t, 1.12837915f, 0.190409249f, 0.0527490444f, 0.00376572436f,
                         0.000284883009f, 2.05003693e-06f);
  const V q = Polynomial(d, t, 1.0f, 0.502078544f, 0.114110219f, 0.0149694323f, 0.00116255766f,
                         3.80912109e-05f);
  return Clamped(d, x * p / q, -1, 1);
}

// Within 7 ulp, and never past 1.
template <class D, class V>
HWY_INLINE V Tanh(D d, V x) {
  x = Clamped(d, x, -11, 11);
  const V t = x * x;
  const V p = Polynomial(d, t, 1.0f, 0.133810123f, 0.0034955723f, 2.06088203e-05f, 1.33542944e-08f);
  const V q = Polynomial(d, t, 1.0f, 0.467143279f, 0.025876922f, 0.000328560887f, 7.77640897e-07f);
  return Clamped(d, x * p / q, -1, 1);
}

template <class D, class V>
HWY_INLINE V Sigmoid(D d, V x) {
  const V one = hn::Set(d, 1);
  return one / (one + Exp(d, hn::Neg(x)));
}

// x * sigmoid(gate). The clamp turns -infinity / infinity into the limit, 0.
template <class D, class V>
HWY_INLINE V TimesSigmoid(D d, V x, V gate) {
  return AtLeast(x, hn::Set(d, std::numeric_limits<float>::lowest())) /
         (hn::Set(d, 1) + Exp(d, hn::Neg(gate)));
}

// x * (1 + erf(x / sqrt(2))) / 2
template <class D, class V>
HWY_INLINE V Gelu(D d, V x) {
  const V half_x = AtLeast(x, hn::Set(d, -8)) * hn::Set(d, 0.5f);
  return hn::MulAdd(half_x, Erf(d, x * hn::Set(d, std::numbers::sqrt2_v<float> / 2)), half_x);
}

// x * (1 + tanh(sqrt(2 / pi) * (x + 0.044715 x^3))) / 2
template <class D, class V>
HWY_INLINE V GeluTanh(D d, V x) {
  constexpr float kScale = std::numbers::sqrt2 * std::numbers::inv_sqrtpi;
  const V half_x = AtLeast(x, hn::Set(d, -8)) * hn::Set(d, 0.5f);
  return hn::MulAdd(half_x, Tanh(d, x * Polynomial(d, x * x, kScale, kScale * 0.044715f)), half_x);
}

template <class D, class V>
HWY_INLINE V HardSigmoid(D d, V x, float alpha, float beta) {
  return Clamped(d, hn::MulAdd(x, hn::Set(d, alpha), hn::Set(d, beta)), 0, 1);
}

template <class D, class V>
HWY_INLINE V HardSwish(D d, V x) {
  return AtLeast(x, hn::Set(d, -3)) * HardSigmoid(d, x, 1.0f / 6, 0.5f);
}

template <class D, class V>
HWY_INLINE V LeakyRelu(D d, V x, float alpha) {
  return hn::IfThenElse(x < hn::Zero(d), x * hn::Set(d, alpha), x);
}

}  // namespace nnmux::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
