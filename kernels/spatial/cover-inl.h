// Included once for each SIMD target.
#if defined(NNMUX_KERNELS_SPATIAL_COVER_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef NNMUX_KERNELS_SPATIAL_COVER_INL_H_
#undef NNMUX_KERNELS_SPATIAL_COVER_INL_H_
#else
#define NNMUX_KERNELS_SPATIAL_COVER_INL_H_
#endif

#include <hwy/highway.h>

#include <cstdint>

HWY_BEFORE_NAMESPACE();
namespace nnmux::HWY_NAMESPACE {

// Calls body(tag, offset) for whole vectors of T that cover [0, count). The last one may overlap
// the one before, so `body` must give the same result when repeated. Short ranges get narrower
// vectors.
template <typename T, typename Body>
HWY_INLINE void CoverWithVectors(int64_t count, const Body& body) {
  namespace hn = hwy::HWY_NAMESPACE;
  const auto cover = [&](auto tag) HWY_ATTR {
    const auto lanes = static_cast<int64_t>(hn::Lanes(tag));
    if (count < lanes) return false;
    for (int64_t offset = 0; offset < count; offset += lanes) {
      body(tag, HWY_MIN(offset, count - lanes));
    }
    return true;
  };
  cover(hn::ScalableTag<T>()) || cover(hn::CappedTag<T, 16 / sizeof(T)>()) ||
      cover(hn::CappedTag<T, 1>());
}

}  // namespace nnmux::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
