// The hot element-wise operators on float32 vectors.
#include "kernels/math/element_function.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/math/element_vector.cc"
#include <hwy/foreach_target.h>  // Must come before the other per-target headers.

#include "kernels/math/element_run-inl.h"
#include "kernels/math/fold-inl.h"
#include "kernels/simd/math-inl.h"

HWY_BEFORE_NAMESPACE();
namespace nnmux::HWY_NAMESPACE {
namespace {

using D = hn::ScalableTag<float>;
using V = hn::Vec<D>;
using Parameters = ElementParameters;
constexpr D kD;

// Nanoseconds for each element, with AVX2 and data in the L2 cache.
constexpr double kStreaming = 0.1;
constexpr double kDividing = 0.25;
constexpr double kTranscendental = 0.5;

// An ElementFunction that computes `expression` of the vector x, or of x and y, with parameters p.
#define NNMUX_UNARY(nanoseconds, expression)                           \
  VectorLoop<float, 0>([](V x, [[maybe_unused]] Parameters p)          \
                           NNMUX_SIMD_LAMBDA { return (expression); }, \
                       nanoseconds)
#define NNMUX_BINARY(nanoseconds, expression)                                                  \
  VectorLoop<float, 0, 1>([](V x, V y, Parameters) NNMUX_SIMD_LAMBDA { return (expression); }, \
                          nanoseconds)

HWY_INLINE V All(float value) { return hn::Set(kD, value); }

// e^x - 1 = 2 tanh(x/2) / (1 - tanh(x/2)), which for x <= 0 has no cancellation.
HWY_INLINE V NegativeExpm1(V x) {
  const V t = Tanh(kD, x * All(0.5f));
  return (t + t) / (All(1) - t);
}

HWY_INLINE V Elu(V x, float alpha) {
  return hn::IfThenElse(x < All(0), All(alpha) * NegativeExpm1(x), x);
}

HWY_INLINE V Celu(V x, float alpha) {
  const V scaled = x / All(alpha);
  const V expm1 = hn::IfThenElse(scaled < All(1), NegativeExpm1(scaled), Exp(kD, scaled) - All(1));
  return hn::IfThenElse(x < All(0), All(alpha) * expm1, x);
}

// max(x, 0) + ln(1 + e), with e = exp(-|x|). The last term gives back what rounding 1 + e lost.
HWY_INLINE V Softplus(V x) {
  const V e = Exp(kD, hn::Neg(hn::Abs(x)));
  const V sum = All(1) + e;
  return AtLeast(x, All(0)) + (Log(kD, sum) + (e - (sum - All(1))) / sum);
}

// tanh(ln(1 + e)) = n / (n + 2), with n = e * (e + 2). From x = 20 on that is 1.
HWY_INLINE V Mish(V x) {
  const V e = Exp(kD, AtMost(x, All(20)));
  const V n = e * (e + All(2));
  return AtLeast(x, All(-100)) * (n / (n + All(2)));
}

ElementFunction FindArithmetic(std::string_view name) {
  if (name == "Add") return NNMUX_BINARY(kStreaming, x + y);
  if (name == "Sub") return NNMUX_BINARY(kStreaming, x - y);
  if (name == "Mul") return NNMUX_BINARY(kStreaming, x * y);
  if (name == "Div") return NNMUX_BINARY(kDividing, x / y);
  if (name == "Max") return NNMUX_BINARY(kStreaming, Larger(x, y));
  if (name == "Min") return NNMUX_BINARY(kStreaming, Smaller(x, y));
  if (name == "Neg") return NNMUX_UNARY(kStreaming, hn::Neg(x));
  if (name == "Abs") return NNMUX_UNARY(kStreaming, hn::Abs(x));
  if (name == "Floor") return NNMUX_UNARY(kStreaming, hn::Floor(x));
  if (name == "Ceil") return NNMUX_UNARY(kStreaming, hn::Ceil(x));
  if (name == "Round") return NNMUX_UNARY(kStreaming, hn::Round(x));
  if (name == "Sqrt") return NNMUX_UNARY(kDividing, hn::Sqrt(x));
  if (name == "Reciprocal") return NNMUX_UNARY(kDividing, All(1) / x);
  if (name == "Exp") return NNMUX_UNARY(kTranscendental, Exp(kD, x));
  if (name == "Log") return NNMUX_UNARY(kTranscendental, Log(kD, x));
  if (name == "Erf") return NNMUX_UNARY(kTranscendental, Erf(kD, x));
  return {};
}

ElementFunction FindActivation(std::string_view name) {
  if (name == "Clip") {
    return VectorLoop<float, 0, 1, 2>(
        [](V x, V low, V high, Parameters)
            NNMUX_SIMD_LAMBDA { return AtMost(AtLeast(x, low), high); },
        kStreaming);
  }
  if (name == "Relu") return NNMUX_UNARY(kStreaming, AtLeast(x, All(0)));
  if (name == "LeakyRelu") return NNMUX_UNARY(kStreaming, LeakyRelu(kD, x, p.alpha));
  if (name == "PRelu") return NNMUX_BINARY(kStreaming, hn::IfThenElse(x < All(0), x * y, x));
  if (name == "HardSigmoid") return NNMUX_UNARY(kStreaming, HardSigmoid(kD, x, p.alpha, p.beta));
  if (name == "HardSwish") return NNMUX_UNARY(kStreaming, HardSwish(kD, x));
  if (name == "Softsign") return NNMUX_UNARY(kDividing, x / (All(1) + hn::Abs(x)));
  if (name == "Sigmoid") return NNMUX_UNARY(kTranscendental, Sigmoid(kD, x));
  if (name == "Tanh") return NNMUX_UNARY(kTranscendental, Tanh(kD, x));
  if (name == "Swish") return NNMUX_UNARY(kTranscendental, TimesSigmoid(kD, x, x * All(p.alpha)));
  if (name == "Gelu") return NNMUX_UNARY(kTranscendental, Gelu(kD, x));
  if (name == "GeluTanh") return NNMUX_UNARY(kTranscendental, GeluTanh(kD, x));
  if (name == "Elu") return NNMUX_UNARY(kTranscendental, Elu(x, p.alpha));
  if (name == "Selu") return NNMUX_UNARY(kTranscendental, All(p.beta) * Elu(x, p.alpha));
  if (name == "Celu") return NNMUX_UNARY(2 * kTranscendental, Celu(x, p.alpha));
  if (name == "Softplus") return NNMUX_UNARY(2 * kTranscendental, Softplus(x));
  if (name == "Mish") return NNMUX_UNARY(kTranscendental, Mish(x));
  return {};
}

}  // namespace

ElementFunction VectorFunctionForTarget(std::string_view name) {
  const ElementFunction function = FindArithmetic(name);
  return function ? function : FindActivation(name);
}

}  // namespace nnmux::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace nnmux {

HWY_EXPORT(VectorFunctionForTarget);

ElementFunction FindVectorFunction(std::string_view name) {
  return HWY_DYNAMIC_DISPATCH(VectorFunctionForTarget)(name);
}

}  // namespace nnmux
#endif
