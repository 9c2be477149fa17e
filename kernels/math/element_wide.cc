// Element-wise operators that take or give vectors of bool or float64, where the compiler's own
// loops, which it makes for the oldest processors, fall short.
#include "kernels/math/element_wide.h"

#include <cmath>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/math/element_wide.cc"
#include <hwy/foreach_target.h>  // Must come before the other per-target headers.
// These come after foreach_target.h.
#include <hwy/contrib/math/math-inl.h>

#include "kernels/math/element_run-inl.h"

HWY_BEFORE_NAMESPACE();
namespace nnmux::HWY_NAMESPACE {
namespace {

using Bytes = hn::Vec<hn::ScalableTag<uint8_t>>;
using Doubles = hn::Vec<hn::ScalableTag<double>>;

// Nanoseconds for each element, with AVX2 and data in the L2 cache.
constexpr double kLogical = 0.03;
constexpr double kTranscendental = 2;

// 0 or 1, for a bool that is true unless it is 0.
HWY_INLINE Bytes Bit(Bytes truth) { return hn::Min(truth, hn::Set(hn::ScalableTag<uint8_t>(), 1)); }

#define NNMUX_LOGICAL(expression)                                           \
  VectorLoop<uint8_t, 0, 1>([](Bytes x, Bytes y, ElementParameters)         \
                                NNMUX_SIMD_LAMBDA { return (expression); }, \
                            kLogical)

void FindInfinities(const ElementBlock& block) {
  constexpr hn::ScalableTag<float> kFloats;
  constexpr hn::ScalableTag<int32_t> kInts;
  constexpr hn::Rebind<uint8_t, decltype(kInts)> kTruths;
  // NaN equals nothing.
  const auto low = hn::Set(kFloats, block.parameters.alpha != 0 ? -INFINITY : NAN);
  const auto high = hn::Set(kFloats, block.parameters.beta != 0 ? INFINITY : NAN);
  const auto* input = static_cast<const float*>(block.inputs[0]);
  auto* output = static_cast<uint8_t*>(block.output);
  ForEachVector(kFloats, block.count, [&](size_t at, size_t lanes) NNMUX_SIMD_LAMBDA {
    const auto x = LoadUpTo(kFloats, input + at, lanes);
    const auto found = hn::RebindMask(kInts, hn::Or(x == low, x == high));
    StoreUpTo(hn::DemoteTo(kTruths, hn::IfThenElseZero(found, hn::Set(kInts, 1))), kTruths,
              output + at, lanes);
  });
}

}  // namespace

ElementFunction WideFunctionForTarget(std::string_view name, ElementType type) {
  if (type == ElementType::kBool) {
    if (name == "Not") {
      return VectorLoop<uint8_t, 0>(
          [](Bytes x, ElementParameters) NNMUX_SIMD_LAMBDA {
            return hn::SaturatedSub(hn::Set(hn::ScalableTag<uint8_t>(), 1), x);
          },
          kLogical);
    }
    if (name == "And") return NNMUX_LOGICAL(Bit(hn::Min(x, y)));
    if (name == "Or") return NNMUX_LOGICAL(Bit(hn::Or(x, y)));
    if (name == "Xor") return NNMUX_LOGICAL(hn::Xor(Bit(x), Bit(y)));
  }
  if (type == ElementType::kFloat32 && name == "IsInf") return {FindInfinities, 4 * kLogical};
  if (type == ElementType::kFloat64 && name == "Tanh") {
    // Within 4 ulp.
    return VectorLoop<double, 0>(
        [](Doubles x, ElementParameters) NNMUX_SIMD_LAMBDA {
          return hn::IfThenElse(hn::IsNaN(x), x, hn::Tanh(hn::ScalableTag<double>(), x));
        },
        kTranscendental);
  }
  return {};
}

}  // namespace nnmux::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace nnmux {

HWY_EXPORT(WideFunctionForTarget);

ElementFunction FindWideFunction(std::string_view name, ElementType type) {
  return HWY_DYNAMIC_DISPATCH(WideFunctionForTarget)(name, type);
}

}  // namespace nnmux
#endif
