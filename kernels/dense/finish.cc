#include "kernels/dense/finish.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/dense/finish.cc"
#include <hwy/foreach_target.h>  // Before highway.h.
#include <hwy/highway.h>

#include "kernels/simd/math-inl.h"
#include "kernels/simd/partial-inl.h"

HWY_BEFORE_NAMESPACE();
namespace nnmux::HWY_NAMESPACE {
namespace {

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
}  // namespace nnmux::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace nnmux {

HWY_EXPORT(GetFinish);

FinishFunction BestFinishFunction() { return HWY_DYNAMIC_DISPATCH(GetFinish)(); }

}  // namespace nnmux
#endif
