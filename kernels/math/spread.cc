// The innermost loops of broadcasting.
#include "kernels/math/broadcast.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/math/spread.cc"
#include <hwy/foreach_target.h>  // Must come before the other per-target headers.

#include "kernels/simd/partial-inl.h"

HWY_BEFORE_NAMESPACE();
namespace nnmux::HWY_NAMESPACE {
namespace {

// Stores whole vectors, whose excess the next row overwrites, so a short row costs one store.
template <typename T>
void Spread(const void* from, BroadcastGrid::Axis rows, BroadcastGrid::Axis columns, void* to) {
  const hn::ScalableTag<T> d;
  const auto lanes = static_cast<int64_t>(hn::Lanes(d));
  const T* source = static_cast<const T*>(from);
  T* target = static_cast<T*>(to);
  if (rows.stride == 0 && columns.stride != 0 && columns.extent <= lanes) {
    // Loaded once, since a partial load at the end of a mapping is slow.
    const auto pattern = LoadFirst(d, source, columns.extent);
    for (int64_t row = 0; row < rows.extent; ++row) {
      hn::StoreU(pattern, d, target + row * columns.extent);
    }
    return;
  }
  for (int64_t row = 0; row < rows.extent; ++row, target += columns.extent) {
    const T* first = source + row * rows.stride;
    if (columns.stride == 0) {
      const auto repeated = hn::Set(d, *first);
      for (int64_t at = 0; at < columns.extent; at += lanes) hn::StoreU(repeated, d, target + at);
    } else {
      for (int64_t at = 0; at < columns.extent; at += lanes) {
        hn::StoreU(LoadUpTo(d, first + at, columns.extent - at), d, target + at);
      }
    }
  }
}

}  // namespace

BroadcastGrid::SpreadFunction SpreadForTarget(size_t element_size) {
  return element_size == 1   ? Spread<uint8_t>
         : element_size == 2 ? Spread<uint16_t>
         : element_size == 4 ? Spread<uint32_t>
                             : Spread<uint64_t>;
}

}  // namespace nnmux::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace nnmux {

HWY_EXPORT(SpreadForTarget);

BroadcastGrid::SpreadFunction FindSpreadFunction(size_t element_size) {
  return HWY_DYNAMIC_DISPATCH(SpreadForTarget)(element_size);
}

}  // namespace nnmux
#endif
