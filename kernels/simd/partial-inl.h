// Loads and stores of the first lanes of a vector, which touch no memory past those lanes. On x86
// one whose other lanes fall on an unmapped page takes about 100 ns, so do not repeat it in a loop.
// Compiled once for each target: include it after hwy/foreach_target.h.
#if defined(NNMUX_SIMD_PARTIAL_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef NNMUX_SIMD_PARTIAL_INL_H
#undef NNMUX_SIMD_PARTIAL_INL_H
#else
#define NNMUX_SIMD_PARTIAL_INL_H
#endif

#include <hwy/highway.h>

#include <cstddef>
#include <cstring>

HWY_BEFORE_NAMESPACE();
namespace nnmux::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

// Whether the target has masked memory instructions for the lanes of D.
template <class D>
inline constexpr bool kHasMaskedMemory =
#if HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX3
    true;
#elif HWY_ARCH_X86 && HWY_TARGET == HWY_AVX2
    sizeof(hn::TFromD<D>) >= 4 && hn::MaxLanes(D()) * sizeof(hn::TFromD<D>) >= 16;
#else
    false;
#endif

// Copies `count` < 2 * kPiece elements. A call to memcpy would spill the caller's vectors.
template <size_t kPiece, typename T>
HWY_INLINE void CopyFew(const T* from, size_t count, T* to) {
  if ((count & kPiece) != 0) {
    std::memcpy(to, from, kPiece * sizeof(T));
    from += kPiece;
    to += kPiece;
  }
  if constexpr (kPiece > 1) CopyFew<kPiece / 2>(from, count, to);
}

// The first `count` <= Lanes(d) elements at `from`, and zero in the other lanes.
template <class D>
HWY_INLINE hn::Vec<D> LoadFirst(D d, const hn::TFromD<D>* from, size_t count) {
  if constexpr (kHasMaskedMemory<D>) {
    return hn::MaskedLoad(hn::FirstN(d, count), d, from);
  } else {
    constexpr size_t kLanes = hn::MaxLanes(D());
    if (count >= kLanes) return hn::LoadU(d, from);
    HWY_ALIGN hn::TFromD<D> lanes[kLanes] = {};
    if constexpr (kLanes > 1) CopyFew<kLanes / 2>(from, count, lanes);
    return hn::Load(d, lanes);
  }
}

// Writes the first `count` <= Lanes(d) lanes, and reads nothing.
template <class D>
HWY_INLINE void StoreFirst(hn::Vec<D> v, D d, hn::TFromD<D>* to, size_t count) {
  if constexpr (kHasMaskedMemory<D>) {
    hn::BlendedStore(v, hn::FirstN(d, count), d, to);
  } else {
    constexpr size_t kLanes = hn::MaxLanes(D());
    if (count >= kLanes) return hn::StoreU(v, d, to);
    HWY_ALIGN hn::TFromD<D> lanes[kLanes];
    hn::Store(v, d, lanes);
    if constexpr (kLanes > 1) CopyFew<kLanes / 2>(lanes, count, to);
  }
}

// These take any `count`. When it is a constant of at least Lanes(d), they are plain LoadU and
// StoreU, so one loop body can serve whole vectors and the tail.
template <class D>
HWY_INLINE hn::Vec<D> LoadUpTo(D d, const hn::TFromD<D>* from, size_t count) {
  return count >= hn::Lanes(d) ? hn::LoadU(d, from) : LoadFirst(d, from, count);
}

template <class D>
HWY_INLINE void StoreUpTo(hn::Vec<D> v, D d, hn::TFromD<D>* to, size_t count) {
  if (count >= hn::Lanes(d)) return hn::StoreU(v, d, to);
  StoreFirst(v, d, to, count);
}

// Calls body(at, lanes) for each vector of [0, count): `lanes` is Lanes(d) except in the tail. A
// lambda needs NNMUX_SIMD_LAMBDA after its parameters.
template <class D, class Body>
HWY_INLINE void ForEachVector(D d, size_t count, const Body& body) {
  const size_t lanes = hn::Lanes(d);
  size_t at = 0;
  for (; at + lanes <= count; at += lanes) body(at, lanes);
  if (at < count) body(at, count % lanes);
}

#define NNMUX_SIMD_LAMBDA __attribute__((always_inline)) HWY_ATTR

}  // namespace nnmux::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
