// The vector type that the dense kernels work in.
// Compiled once for each target: include it after hwy/foreach_target.h.
#if defined(NNMUX_DENSE_VECTORS_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef NNMUX_DENSE_VECTORS_INL_H
#undef NNMUX_DENSE_VECTORS_INL_H
#else
#define NNMUX_DENSE_VECTORS_INL_H
#endif

#include <hwy/highway.h>

#include <cstdint>

#include "base/checked.h"
#include "kernels/simd/math-inl.h"
#include "kernels/simd/partial-inl.h"

// An array of vectors stays in registers only if every loop over it is unrolled.
#define NNMUX_UNROLL _Pragma("GCC unroll 16")

HWY_BEFORE_NAMESPACE();
namespace nnmux::HWY_NAMESPACE {

inline constexpr hn::ScalableTag<float> kFloats;
using Floats = hn::Vec<hn::ScalableTag<float>>;
inline constexpr int kLanes = hn::MaxLanes(kFloats);
inline constexpr int kRegisters = HWY_ARCH_X86 && kLanes < 16 ? 16 : 32;

// `count` rounded up to a multiple of the lanes.
HWY_INLINE int64_t WholeVectors(int64_t count) { return (count + kLanes - 1) & -kLanes; }

// As StoreUpTo. Half a vector is common, and a narrower store crosses no cache line where a masked
// one would.
HWY_INLINE void StoreChannels(Floats v, float* to, size_t count) {
  constexpr hn::Half<hn::ScalableTag<float>> kHalf;
  if (count == kLanes / 2) return hn::StoreU(hn::LowerHalf(kHalf, v), kHalf, to);
  StoreUpTo(v, kFloats, to, count);
}

// Two neighbouring floats, in every pair of lanes.
HWY_INLINE Floats RepeatPair(const float* from) {
  double pair;
  hwy::CopyBytes<sizeof(pair)>(from, &pair);
  return hn::BitCast(kFloats, hn::Set(hn::ScalableTag<double>(), pair));
}

// A hint, for which any address will do.
HWY_INLINE void PrefetchToL2(uintptr_t address) {
  // NOLINTNEXTLINE(performance-no-int-to-ptr): it may lie past any object.
  __builtin_prefetch(reinterpret_cast<const void*>(address), 0, 2);
}

}  // namespace nnmux::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
