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
enum class Truth : uint8_t {};  // A bool, which is true unless it is 0.
constexpr D kD;
constexpr hn::RebindToSigned<D> kInts;
constexpr hn::Rebind<uint8_t, D> kBytes;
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
template <class V>
HWY_INLINE auto ToIntegers(V x) {
  return hn::ConvertTo(hn::RebindToSigned<hn::DFromV<V>>(), hn::IfThenZeroElse(hn::IsNaN(x), x));
}

HWY_INLINE void Convert(const float* from, int32_t* to) {
  hn::StoreU(ToIntegers(hn::LoadU(kD, from)), kInts, to);
}

HWY_INLINE void Convert(const float* from, int64_t* to) {
  const hn::Repartition<double, D> doubles;
  for (const size_t at : {size_t{0}, kLanes / 2}) {
    hn::StoreU(ToIntegers(hn::PromoteTo(doubles, hn::LoadU(hn::Half<D>(), from + at))),
               hn::RebindToSigned<decltype(doubles)>(), to + at);
  }
}

// For int8 too, since both wrap from int32.
HWY_INLINE void Convert(const float* from, uint8_t* to) {
  const auto low = hn::And(ToIntegers(hn::LoadU(kD, from)), hn::Set(kInts, 0xFF));
  hn::StoreU(hn::DemoteTo(kBytes, low), kBytes, to);
}

HWY_INLINE void Convert(const float* from, Truth* to) {
  const auto zero = hn::RebindMask(kInts, hn::LoadU(kD, from) == hn::Zero(kD));
  hn::StoreU(hn::DemoteTo(kBytes, hn::IfThenZeroElse(zero, hn::Set(kInts, 1))), kBytes,
             reinterpret_cast<uint8_t*>(to));
}

HWY_INLINE void Convert(const Truth* from, float* to) {
  const auto bytes = hn::LoadU(kBytes, reinterpret_cast<const uint8_t*>(from));
  hn::StoreU(hn::ConvertTo(kD, hn::PromoteTo(kInts, hn::Min(bytes, hn::Set(kBytes, 1)))), kD, to);
}

template <typename Byte>
HWY_INLINE void Convert(const Byte* from, float* to) {
  hn::StoreU(hn::ConvertTo(kD, hn::PromoteTo(kInts, hn::LoadU(hn::Rebind<Byte, D>(), from))), kD,
             to);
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
  if (from == kFloat32 && to == kInt64) return {Run<float, int64_t>, 5 * kNanoseconds};
  if (from == kFloat32 && (to == kUint8 || to == kInt8)) return {Run<float, uint8_t>, kNanoseconds};
  if (from == kFloat32 && to == kBool) return {Run<float, Truth>, kNanoseconds};
  if (from == kBool && to == kFloat32) return {Run<Truth, float>, kNanoseconds};
  if (from == kUint8 && to == kFloat32) return {Run<uint8_t, float>, kNanoseconds};
  if (from == kInt8 && to == kFloat32) return {Run<int8_t, float>, kNanoseconds};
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
