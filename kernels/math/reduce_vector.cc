// Reductions of float32, along the innermost axis and across it.
#include <algorithm>

#include "kernels/math/reduce.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/math/reduce_vector.cc"
#include <hwy/foreach_target.h>  // Must come before the other per-target headers.

#include "kernels/math/fold-inl.h"

HWY_BEFORE_NAMESPACE();
namespace nnmux::HWY_NAMESPACE {
namespace {

using D = hn::ScalableTag<float>;
using V = hn::Vec<D>;
constexpr D kD;
constexpr int64_t kLanes = hn::MaxLanes(kD);
constexpr float kInfinity = std::numeric_limits<float>::infinity();

struct SumSquareFold : SumFold {
  HWY_INLINE V Take(V total, V x) const { return hn::MulAdd(x, x, total); }
};

struct ProductFold {
  static constexpr float kIdentity = 1;
  HWY_INLINE V Take(V total, V x) const { return total * x; }
  HWY_INLINE V Join(V a, V b) const { return a * b; }
  HWY_INLINE V Across(D d, V total) const {
    HWY_ALIGN float lanes[kLanes];
    hn::Store(total, d, lanes);
    float product = 1;
    for (const float lane : lanes) product *= lane;
    return hn::Set(d, product);
  }
};

template <bool kLargest>
struct ExtremeFold {
  static constexpr float kIdentity = kLargest ? -kInfinity : kInfinity;
  HWY_INLINE V Take(V total, V x) const { return kLargest ? Larger(total, x) : Smaller(total, x); }
  HWY_INLINE V Join(V a, V b) const { return Take(a, b); }
  HWY_INLINE V Across(D d, V total) const {
    if (!hn::AllFalse(d, hn::IsNaN(total))) return hn::SumOfLanes(d, total);
    return kLargest ? hn::MaxOfLanes(d, total) : hn::MinOfLanes(d, total);
  }
};

// Four vectors of columns, for four independent chains.
template <class Fold>
HWY_INLINE void FoldWide(const float* input, int64_t length, int64_t stride, V divisor,
                         float* output) {
  const Fold fold;
  V first = hn::Set(kD, Fold::kIdentity);
  V second = first;
  V third = first;
  V fourth = first;
  for (int64_t step = 0; step < length; ++step) {
    const float* row = input + step * stride;
    first = fold.Take(first, hn::LoadU(kD, row));
    second = fold.Take(second, hn::LoadU(kD, row + kLanes));
    third = fold.Take(third, hn::LoadU(kD, row + 2 * kLanes));
    fourth = fold.Take(fourth, hn::LoadU(kD, row + 3 * kLanes));
  }
  hn::StoreU(first / divisor, kD, output);
  hn::StoreU(second / divisor, kD, output + kLanes);
  hn::StoreU(third / divisor, kD, output + 2 * kLanes);
  hn::StoreU(fourth / divisor, kD, output + 3 * kLanes);
}

// Up to one vector of columns. Even and odd rows make two chains.
template <class Fold>
HWY_INLINE V FoldNarrow(const float* input, int64_t length, int64_t stride, size_t lanes) {
  const Fold fold;
  V even = hn::Set(kD, Fold::kIdentity);
  V odd = even;
  int64_t step = 0;
  for (; step + 2 <= length; step += 2) {
    even = fold.Take(even, LoadUpTo(kD, input + step * stride, lanes));
    odd = fold.Take(odd, LoadUpTo(kD, input + (step + 1) * stride, lanes));
  }
  if (step < length) even = fold.Take(even, LoadUpTo(kD, input + step * stride, lanes));
  return fold.Join(even, odd);
}

template <class Fold>
void Reduce(const ReductionBlock& block) {
  const auto [all_input, all_output, outer, length, inner, width, whole_divisor] = block;
  const V divisor = hn::Set(kD, static_cast<float>(whole_divisor));
  for (int64_t slab = 0; slab < outer; ++slab) {
    const float* input = static_cast<const float*>(all_input) + slab * length * inner;
    float* output = static_cast<float*>(all_output) + slab * inner;
    if (inner == 1) {
      *output = hn::GetLane(FoldRow(kD, input, length, Fold())) / hn::GetLane(divisor);
      continue;
    }
    int64_t at = 0;
    for (; at + 4 * kLanes <= width; at += 4 * kLanes) {
      FoldWide<Fold>(input + at, length, inner, divisor, output + at);
    }
    for (; at + kLanes <= width; at += kLanes) {
      hn::StoreU(FoldNarrow<Fold>(input + at, length, inner, kLanes) / divisor, kD, output + at);
    }
    if (at < width) {
      const size_t lanes = static_cast<size_t>(width) % kLanes;
      StoreFirst(FoldNarrow<Fold>(input + at, length, inner, lanes) / divisor, kD, output + at,
                 lanes);
    }
  }
}

template <bool kLargest>
int64_t PlaceOfExtreme(const float* row, int64_t count) {
  const V best = FoldRow(kD, row, count, ExtremeFold<kLargest>());
  for (int64_t at = 0; at < count; at += kLanes) {
    const V x = LoadUpTo(kD, row + at, count - at);
    const intptr_t lane = hn::FindFirstTrue(kD, hn::Or(x == best, hn::IsNaN(x)));
    // The bound and the last return serve only if a client changes the row meanwhile.
    if (lane >= 0) return std::min<int64_t>(at + lane, count - 1);
  }
  return 0;
}

}  // namespace

ExtremeFinder ExtremeFinderForTarget(bool largest) {
  return largest ? PlaceOfExtreme<true> : PlaceOfExtreme<false>;
}

ReductionFunction ReductionForTarget(Reduction reduction) {
  switch (reduction) {
    case Reduction::kSum:
      return Reduce<SumFold>;
    case Reduction::kSumSquare:
      return Reduce<SumSquareFold>;
    case Reduction::kProduct:
      return Reduce<ProductFold>;
    case Reduction::kMax:
      return Reduce<ExtremeFold<true>>;
    case Reduction::kMin:
      return Reduce<ExtremeFold<false>>;
  }
  return nullptr;
}

}  // namespace nnmux::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace nnmux {

HWY_EXPORT(ExtremeFinderForTarget);
HWY_EXPORT(ReductionForTarget);

ExtremeFinder FindExtremeFinder(bool largest) {
  return HWY_DYNAMIC_DISPATCH(ExtremeFinderForTarget)(largest);
}

ReductionFunction FindVectorReduction(Reduction reduction) {
  return HWY_DYNAMIC_DISPATCH(ReductionForTarget)(reduction);
}

}  // namespace nnmux
#endif
