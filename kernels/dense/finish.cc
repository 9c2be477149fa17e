#include "kernels/dense/finish.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/dense/finish.cc"
#include <hwy/foreach_target.h>  // Before highway.h.
#include <hwy/highway.h>

#include "kernels/dense/activate-inl.h"

HWY_BEFORE_NAMESPACE();
namespace nnmux::HWY_NAMESPACE {
namespace {

// x / (1 + e^-x), which whole networks are activated with, in two thirds of TimesSigmoid's
// time and within 1e-6 of it. The exponential is a ratio of polynomials, and shares the division.
HWY_INLINE Floats QuickSilu(Floats x) {
  // The exponential is 2^t = 2^n * 2^f, with n = round(t) in [-126, 127]. See Exp for the bias.
  constexpr float kFactor = -std::numbers::log2e_v<float>;
  const Floats bias = hn::Set(kFloats, 0x1.8p23f + 127);
  x = AtLeast(x, hn::Set(kFloats, 127 / kFactor));
  const Floats t = AtLeast(x * hn::Set(kFloats, kFactor), hn::Set(kFloats, -126));
  const Floats biased = t + bias;
  const Floats f = t - (biased - bias);
  const auto power = hn::ShiftLeft<23>(hn::BitCast(hn::ScalableTag<uint32_t>(), biased));
  // 2^f = (even + odd) / (even - odd), a minimax fit.
  const Floats even = hn::MulAdd(f, f, hn::Set(kFloats, 25.0391115f));
  const Floats odd = f * hn::Set(kFloats, 8.67784051f);
  return x * ((even - odd) / hn::MulAdd(hn::BitCast(kFloats, power), even + odd, even - odd));
}

void Finish(const Activation& activation, const float* sums, const float* residual, int64_t count,
            float* output) {
  const hn::ScalableTag<float> d;
  using V = hn::Vec<decltype(d)>;
  const auto apply = [&](const auto& function) NNMUX_SIMD_LAMBDA {
    ForEachVector(d, count, [&](size_t at, size_t lanes) NNMUX_SIMD_LAMBDA {
      V x = LoadUpTo(d, sums + at, lanes);
      if (residual != nullptr) x += LoadUpTo(d, residual + at, lanes);
      StoreUpTo(function(x), d, output + at, lanes);
    });
  };
  const float alpha = activation.alpha;
  const float beta = activation.beta;
  using enum Activation::Kind;
  switch (activation.kind) {
    case kGelu:
      return apply([&](V x) NNMUX_SIMD_LAMBDA { return Gelu(d, x); });
    case kGeluTanh:
      return apply([&](V x) NNMUX_SIMD_LAMBDA { return GeluTanh(d, x); });
    case kHardSigmoid:
      return apply([&](V x) NNMUX_SIMD_LAMBDA { return HardSigmoid(d, x, alpha, beta); });
    case kHardSwish:
      return apply([&](V x) NNMUX_SIMD_LAMBDA { return HardSwish(d, x); });
    case kLeakyRelu:
      return apply([&](V x) NNMUX_SIMD_LAMBDA { return LeakyRelu(d, x, alpha); });
    case kSigmoid:
      return apply([&](V x) NNMUX_SIMD_LAMBDA { return Sigmoid(d, x); });
    case kSwish:
      if (alpha == 1) return apply([&](V x) NNMUX_SIMD_LAMBDA { return QuickSilu(x); });
      return apply([&](V x)
                       NNMUX_SIMD_LAMBDA { return TimesSigmoid(d, x, x * hn::Set(d, alpha)); });
    case kTanh:
      return apply([&](V x) NNMUX_SIMD_LAMBDA { return Tanh(d, x); });
    default:
      return apply([&](V x) NNMUX_SIMD_LAMBDA { return Clamped(d, x, alpha, beta); });
  }
}

FinishFunction GetFinish() { return Finish; }

}  // namespace

void ActivateInPlace(const Activation& activation, float* values, int64_t count) {
  Finish(activation, values, nullptr, count, values);
}

}  // namespace nnmux::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace nnmux {

HWY_EXPORT(GetFinish);

FinishFunction BestFinishFunction() { return HWY_DYNAMIC_DISPATCH(GetFinish)(); }

}  // namespace nnmux
#endif
