#include "kernels/movement/copy_plane.h"

#include <algorithm>
#include <cstring>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/movement/copy_plane.cc"
#include "hwy/foreach_target.h"
#include "hwy/highway.h"

HWY_BEFORE_NAMESPACE();
namespace nnmux::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;

// No loop here has a scalar or masked tail: the last vector steps back and overlaps the one before.
// So each copier needs a least extent, and narrower vectors serve the shorter ones.

constexpr int64_t kVectorBytes = HWY_MAX_BYTES;
// Interleaving instructions work within blocks of this size.
constexpr int64_t kBlockBytes = 16;
// From here on the call to the C library, which aligns its stores, is repaid.
constexpr int64_t kLibraryCopyBytes = 1024;

template <class D>
HWY_INLINE hn::Vec<D> LoadAt(D d, const std::byte* from) {
  return hn::LoadU(d, reinterpret_cast<const hn::TFromD<D>*>(from));
}

template <class D>
HWY_INLINE void StoreAt(hn::Vec<D> v, D d, std::byte* to) {
  hn::StoreU(v, d, reinterpret_cast<hn::TFromD<D>*>(to));
}

template <int64_t kBytes>
HWY_INLINE void Move(const std::byte* from, std::byte* to) {
  if constexpr (kBytes < kBlockBytes) {
    std::memcpy(to, from, kBytes);
  } else {
    const hn::CappedTag<uint8_t, kBytes> d;
    StoreAt(LoadAt(d, from), d, to);
  }
}

enum class CellSize { kOneMove, kTwoMoves, kManyMoves, kLong };

// Any plane. Copiers take the plane's fields by value, or each store would make them reload.
template <int64_t kMove, CellSize kSize>
void CopyCells(const CopyPlane& plane, const std::byte* from, std::byte* to) {
  const auto [outer, inner, cell] = plane;
  for (int64_t i = 0; i < outer.extent; ++i) {
    for (int64_t j = 0; j < inner.extent; ++j) {
      const std::byte* source = from + i * outer.from + j * inner.from;
      std::byte* target = to + i * outer.to + j * inner.to;
      if constexpr (kSize == CellSize::kLong) {
        std::memcpy(target, source, cell);
        continue;
      }
      Move<kMove>(source, target);
      if constexpr (kSize == CellSize::kManyMoves) {
        for (int64_t at = kMove; at < cell - kMove; at += kMove) {
          Move<kMove>(source + at, target + at);
          asm("");  // Keeps the compiler from turning this loop into a call to memcpy.
        }
      }
      if constexpr (kSize != CellSize::kOneMove) {
        Move<kMove>(source + cell - kMove, target + cell - kMove);
      }
    }
  }
}

template <int64_t kMove = kVectorBytes>
PlaneCopier ChooseCellCopier(int64_t cell) {
  if constexpr (kMove == kVectorBytes) {
    if (cell >= kLibraryCopyBytes) return CopyCells<kMove, CellSize::kLong>;
    if (cell > 2 * kMove) return CopyCells<kMove, CellSize::kManyMoves>;
  }
  if constexpr (kMove > 1) {
    if (cell > kMove) return CopyCells<kMove, CellSize::kTwoMoves>;
    if (cell < kMove) return ChooseCellCopier<kMove / 2>(cell);
  }
  return CopyCells<kMove, CellSize::kOneMove>;
}

// In the rest, a cell is one lane of D.

// Each output row repeats one cell.
template <class D>
void FillRows(const CopyPlane& plane, const std::byte* from, std::byte* to) {
  constexpr int64_t kBytes = hn::MaxLanes(D()) * sizeof(hn::TFromD<D>);
  const auto [outer, inner, cell] = plane;
  const int64_t last = inner.extent * cell - kBytes;
  for (int64_t i = 0; i < outer.extent; ++i) {
    hn::TFromD<D> value;
    std::memcpy(&value, from + i * outer.from, sizeof value);
    const auto v = hn::Set(D(), value);
    std::byte* row = to + i * outer.to;
    for (int64_t at = 0; at < last; at += kBytes) StoreAt(v, D(), row + at);
    StoreAt(v, D(), row + last);
  }
}

// Each output row takes every second cell, and is longer than a vector.
template <class D>
void TakeAlternate(const CopyPlane& plane, const std::byte* from, std::byte* to) {
  constexpr int64_t kBytes = hn::MaxLanes(D()) * sizeof(hn::TFromD<D>);
  const D d;
  const auto [outer, inner, cell] = plane;
  const int64_t last = inner.extent * cell - kBytes;
  for (int64_t i = 0; i < outer.extent; ++i) {
    const std::byte* source = from + i * outer.from;
    std::byte* row = to + i * outer.to;
    for (int64_t at = 0; at < last; at += kBytes) {
      const std::byte* pair = source + 2 * at;
      StoreAt(hn::ConcatEven(d, LoadAt(d, pair + kBytes), LoadAt(d, pair)), d, row + at);
    }
    // The cell after the last one taken may not exist, so start one early and take the odd ones.
    const std::byte* pair = source + 2 * last - cell;
    StoreAt(hn::ConcatOdd(d, LoadAt(d, pair + kBytes), LoadAt(d, pair)), d, row + last);
  }
}

// [n, kWays] to kWays rows of n.
template <class D, int kWays>
void Deinterleave(const CopyPlane& plane, const std::byte* from, std::byte* to) {
  using T = hn::TFromD<D>;
  constexpr int64_t kLanes = hn::MaxLanes(D());
  const D d;
  const auto [outer, inner, cell] = plane;
  for (int64_t next = 0; next < inner.extent; next += kLanes) {
    const int64_t at = std::min(next, inner.extent - kLanes) * cell;
    const auto* source = reinterpret_cast<const T*>(from + at * kWays);
    hn::Vec<D> v[kWays];
    if constexpr (kWays == 2) hn::LoadInterleaved2(d, source, v[0], v[1]);
    if constexpr (kWays == 3) hn::LoadInterleaved3(d, source, v[0], v[1], v[2]);
    if constexpr (kWays == 4) hn::LoadInterleaved4(d, source, v[0], v[1], v[2], v[3]);
    for (int way = 0; way < kWays; ++way) StoreAt(v[way], d, to + way * outer.to + at);
  }
}

// kWays rows of n to [n, kWays].
template <class D, int kWays>
void Interleave(const CopyPlane& plane, const std::byte* from, std::byte* to) {
  using T = hn::TFromD<D>;
  constexpr int64_t kLanes = hn::MaxLanes(D());
  const D d;
  const auto [outer, inner, cell] = plane;
  for (int64_t next = 0; next < outer.extent; next += kLanes) {
    const int64_t at = std::min(next, outer.extent - kLanes) * cell;
    auto* target = reinterpret_cast<T*>(to + at * kWays);
    hn::Vec<D> v[kWays];
    for (int way = 0; way < kWays; ++way) v[way] = LoadAt(d, from + way * inner.from + at);
    if constexpr (kWays == 2) hn::StoreInterleaved2(v[0], v[1], d, target);
    if constexpr (kWays == 3) hn::StoreInterleaved3(v[0], v[1], v[2], d, target);
    if constexpr (kWays == 4) hn::StoreInterleaved4(v[0], v[1], v[2], v[3], d, target);
  }
}

// A vector whose blocks lie `stride` bytes apart in memory.
template <class D>
HWY_INLINE hn::Vec<D> LoadBlocks(D d, const std::byte* from, int64_t stride) {
  constexpr int64_t kBlocks = hn::MaxLanes(D()) * sizeof(hn::TFromD<D>) / kBlockBytes;
  if constexpr (kBlocks <= 1) {
    return LoadAt(d, from);
  } else {
    const hn::Half<D> half;
    return hn::Combine(d, LoadBlocks(half, from + kBlocks / 2 * stride, stride),
                       LoadBlocks(half, from, stride));
  }
}

// Writes as many output rows as a block has lanes, one vector of each. Loading by blocks does the
// moves between blocks for free; log2(side) perfect shuffles then transpose all blocks at once.
template <class D>
HWY_INLINE void TransposeTile(D d, const std::byte* from, int64_t from_stride, std::byte* to,
                              int64_t to_stride) {
  constexpr int kSide = kBlockBytes / sizeof(hn::TFromD<D>);
  hn::Vec<D> v[kSide];
#pragma GCC unroll 16
  for (int i = 0; i < kSide; ++i) v[i] = LoadBlocks(d, from + i * from_stride, kSide * from_stride);
#pragma GCC unroll 4
  for (int done = 1; done < kSide; done *= 2) {
    hn::Vec<D> shuffled[kSide];
#pragma GCC unroll 8
    for (int i = 0; i < kSide / 2; ++i) {
      shuffled[2 * i] = hn::InterleaveLower(d, v[i], v[i + kSide / 2]);
      shuffled[2 * i + 1] = hn::InterleaveUpper(d, v[i], v[i + kSide / 2]);
    }
#pragma GCC unroll 16
    for (int i = 0; i < kSide; ++i) v[i] = shuffled[i];
  }
#pragma GCC unroll 16
  for (int i = 0; i < kSide; ++i) StoreAt(v[i], d, to + i * to_stride);
}

// The input is contiguous along `outer` and the output along `inner`.
template <class D>
void Transpose(const CopyPlane& plane, const std::byte* from, std::byte* to) {
  constexpr int64_t kLanes = hn::MaxLanes(D());
  constexpr int64_t kSide = kBlockBytes / sizeof(hn::TFromD<D>);
  // A band of output rows uses up the cache line that it fetches from each input row.
  constexpr int64_t kBand = 64 / sizeof(hn::TFromD<D>);
  const auto [outer, inner, cell] = plane;
  for (int64_t band = 0; band < outer.extent; band += kBand) {
    const int64_t band_end = std::min(band + kBand, outer.extent);
    for (int64_t next_j = 0; next_j < inner.extent; next_j += kLanes) {
      const int64_t j = std::min(next_j, inner.extent - kLanes);
      for (int64_t next_i = band; next_i < band_end; next_i += kSide) {
        const int64_t i = std::min(next_i, outer.extent - kSide);
        TransposeTile(D(), from + i * cell + j * inner.from, inner.from,
                      to + i * outer.to + j * cell, outer.to);
      }
    }
  }
}

// For a plane whose output rows are contiguous. Null if no vector of kBytes or fewer fits.
template <typename T, int64_t kBytes = kVectorBytes>
PlaneCopier ChooseVectorCopier(const CopyPlane& plane) {
  if constexpr (kBytes < kBlockBytes) {
    return nullptr;
  } else {
    constexpr int64_t kLanes = kBytes / sizeof(T);
    constexpr bool kFourIsNarrow = 4 * sizeof(T) < kBlockBytes;  // Else Transpose takes it.
    using D = hn::CappedTag<T, kLanes>;
    const auto [outer, inner, cell] = plane;
    const bool transposes = outer.from == cell;
    if (inner.extent >= kLanes) {
      if (inner.from == 0) return FillRows<D>;
      if (transposes && inner.from == outer.extent * cell) {
        if (outer.extent == 2) return Deinterleave<D, 2>;
        if (outer.extent == 3) return Deinterleave<D, 3>;
        if constexpr (kFourIsNarrow) {
          if (outer.extent == 4) return Deinterleave<D, 4>;
        }
      }
      if (inner.from == 2 * cell && inner.extent > kLanes) return TakeAlternate<D>;
      if (transposes && outer.extent * cell >= kBlockBytes) return Transpose<D>;
    }
    if (transposes && outer.extent >= kLanes && outer.to == inner.extent * cell) {
      if (inner.extent == 2) return Interleave<D, 2>;
      if (inner.extent == 3) return Interleave<D, 3>;
      if constexpr (kFourIsNarrow) {
        if (inner.extent == 4) return Interleave<D, 4>;
      }
    }
    return ChooseVectorCopier<T, kBytes / 2>(plane);
  }
}

PlaneCopier ChooseCopierForPlane(const CopyPlane& plane) {
  PlaneCopier copier = nullptr;
  if (plane.inner.to == plane.cell) {
    if (plane.cell == 1) copier = ChooseVectorCopier<uint8_t>(plane);
    if (plane.cell == 2) copier = ChooseVectorCopier<uint16_t>(plane);
    if (plane.cell == 4) copier = ChooseVectorCopier<uint32_t>(plane);
    if (plane.cell == 8) copier = ChooseVectorCopier<uint64_t>(plane);
  }
  return copier != nullptr ? copier : ChooseCellCopier(plane.cell);
}

}  // namespace
}  // namespace nnmux::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace nnmux {

HWY_EXPORT(ChooseCopierForPlane);

PlaneCopier ChoosePlaneCopier(const CopyPlane& plane) {
  return HWY_DYNAMIC_DISPATCH(ChooseCopierForPlane)(plane);
}

}  // namespace nnmux
#endif
