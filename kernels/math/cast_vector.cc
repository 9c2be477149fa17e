// The casts that compilers do not vectorise. A float16 model has two around every node.
#include <cstring>

#include "kernels/math/element_function.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/math/cast_vector.cc"
#include <hwy/foreach_target.h>  // Must come before the other per-target headers.

#include "kernels/simd/partial-inl.h"

HWY_BEFORE_NAMESPACE();
namespace nnmux::HWY_NAMESPACE {
namespace {

using D = hn::ScalableTag<float>;
using Half = hwy::float16_t;
constexpr D kD;
constexpr size_t kLanes = hn::MaxLanes(kD);

// Elsewhere Highway emulates float16, without infinities or rounding.
constexpr bool kHasFloat16 = HWY_ARCH_ARM_A64 || (HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX2);

HWY_INLINE void Convert(const Half* from, float* to) {
  hn::StoreU(hn::PromoteTo(kD, hn::LoadU(hn::Rebind<Half, D>(), from)), kD, to);
}

HWY_INLINE void Convert(const float* from, Half* to) {
  const hn::Rebind<Half, D> halves;
  hn::StoreU(hn::DemoteTo(halves, hn::LoadU(kD, from)), halves, to);
}

// As ConvertNumber(): it saturates, and NaN is 0.
HWY_INLINE void Convert(const float* from, int32_t* to) {
  const hn::RebindToSigned<D> integers;
  const hn::Vec<D> x = hn::LoadU(kD, from);
  hn::StoreU(hn::ConvertTo(integers, hn::IfThenZeroElse(hn::IsNaN(x), x)), integers, to);
}

template <typename From, typename To>
void Run(const ElementBlock& block) {
  const auto* input = static_cast<const From*>(block.inputs[0]);
  auto* output = static_cast<To*>(block.output);
  ForEachVector(kD, block.count, [&](size_t at, size_t lanes) NNMUX_SIMD_LAMBDA {
    if (lanes == kLanes) return Convert(input + at, output + at);
    From from[kLanes] = {};
    To to[kLanes];
    std::memcpy(from, input + at, lanes * sizeof(From));
    Convert(from, to);
    std::memcpy(output + at, to, lanes * sizeof(To));
  });
}

}  // namespace

ElementFunction VectorCastForTarget(ElementType from, ElementType to) {
  using enum ElementType;
  constexpr double kNanoseconds = 0.1;
  if (from == kFloat32 && to == kInt32) return {Run<float, int32_t>, kNanoseconds};
  if (kHasFloat16 && from == kFloat32 && to == kFloat16) return {Run<float, Half>, kNanoseconds};
  if (kHasFloat16 && from == kFloat16 && to == kFloat32) return {Run<Half, float>, kNanoseconds};
  return {};
}

}  // namespace nnmux::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace nnmux {

HWY_EXPORT(VectorCastForTarget);

ElementFunction FindVectorCast(ElementType from, ElementType to) {
  return HWY_DYNAMIC_DISPATCH(VectorCastForTarget)(from, to);
}

}  // namespace nnmux
#endif
