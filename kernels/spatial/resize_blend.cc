// The weighted sums of a linear or cubic Resize along one axis.
#include "kernels/spatial/resize_pass.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/spatial/resize_blend.cc"
#include <hwy/foreach_target.h>
// These come after foreach_target.h.
#include <hwy/highway.h>

#include "kernels/spatial/cover-inl.h"

HWY_BEFORE_NAMESPACE();
namespace nnmux::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;

// int8 shares the code of uint8: flipping the top bit adds 128, which a weighted mean carries
// through.
template <typename D, typename T>
HWY_INLINE hn::Vec<D> LoadAsFloat(D d, const T* from, uint8_t flip) {
  if constexpr (std::is_same_v<T, float>) {
    return hn::LoadU(d, from);
  } else {
    const hn::Rebind<uint8_t, D> d8;
    const auto bytes = hn::Xor(hn::LoadU(d8, from), hn::Set(d8, flip));
    return hn::ConvertTo(d, hn::PromoteTo(hn::RebindToSigned<D>(), bytes));
  }
}

template <typename D, typename T>
HWY_INLINE void StoreFromFloat(hn::Vec<D> values, D d, T* to, uint8_t flip) {
  if constexpr (std::is_same_v<T, float>) {
    hn::StoreU(values, d, to);
  } else {
    const hn::Rebind<uint8_t, D> d8;
    const auto bounded = hn::Min(values, hn::Set(d, 255));
    hn::StoreU(hn::Xor(hn::DemoteTo(d8, hn::NearestInt(bounded)), hn::Set(d8, flip)), d8, to);
  }
}

// kTaps is 0 for any number.
template <typename Source, typename Target, int kTaps>
HWY_FLATTEN void Blend(const ResizePass& pass, const void* source, void* target, int64_t begin,
                       int64_t end) {
  const int64_t taps = kTaps != 0 ? kTaps : pass.taps.per_output;
  const int64_t inner = pass.inner;
  const int32_t* all_positions = pass.taps.positions.data();
  const float* all_weights = pass.taps.weights.data();
  const uint8_t flip = pass.type == ElementType::kInt8 ? 0x80 : 0;
  const float outside = pass.extrapolation_value + static_cast<float>(flip);

  pass.ForEachRun(
      begin, end, [&](int64_t block, int64_t output, int64_t at, int64_t count) HWY_ATTR {
        const int32_t* positions = all_positions + output * taps;
        const float* weights = all_weights + output * taps;
        CoverWithVectors<float>(count, [&](auto d, int64_t offset) HWY_ATTR {
          const Source* from = static_cast<const Source*>(source) + block + offset;
          auto sum = hn::Set(d, outside);
          if (HWY_LIKELY(positions[0] != ResizeTaps::kOutside)) {
            sum =
                hn::Mul(LoadAsFloat(d, from + positions[0] * inner, flip), hn::Set(d, weights[0]));
            for (int64_t tap = 1; tap < taps; ++tap) {
              const auto values = LoadAsFloat(d, from + positions[tap] * inner, flip);
              sum = hn::MulAdd(values, hn::Set(d, weights[tap]), sum);
            }
          }
          StoreFromFloat(sum, d, static_cast<Target*>(target) + at + offset, flip);
        });
      });
}

template <int kTaps>
ResizePass::Function BlendFor(bool from_float, bool to_float) {
  if (from_float) return to_float ? Blend<float, float, kTaps> : Blend<float, uint8_t, kTaps>;
  return to_float ? Blend<uint8_t, float, kTaps> : Blend<uint8_t, uint8_t, kTaps>;
}

}  // namespace

ResizePass::Function FindBlend(bool from_float, bool to_float, int64_t taps) {
  return taps == 2 ? BlendFor<2>(from_float, to_float) : BlendFor<0>(from_float, to_float);
}

}  // namespace nnmux::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace nnmux {

HWY_EXPORT(FindBlend);

ResizePass::Function FindBlendingPass(ElementType source, ElementType target, int64_t taps) {
  return HWY_DYNAMIC_DISPATCH(FindBlend)(IsFloat(source), IsFloat(target), taps);
}

}  // namespace nnmux
#endif
