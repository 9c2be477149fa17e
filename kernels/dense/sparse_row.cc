#include "kernels/dense/sparse_row.h"

#include "kernels/dense/tile.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/dense/sparse_row.cc"
#include <hwy/foreach_target.h>  // Before highway.h.
#include <hwy/highway.h>

#include "kernels/dense/activate-inl.h"

HWY_BEFORE_NAMESPACE();
namespace nnmux::HWY_NAMESPACE {
namespace {

constexpr hn::ScalableTag<int32_t> kInts;

// The elements of a row that are not zero.
struct Terms {
  float* values;
  int32_t* places;
  int64_t count = 0;
};

// Among the row's whole vectors.
HWY_INLINE int64_t CountZeros(const float* row, int64_t depth) {
  size_t zeros = 0;
  for (int64_t at = 0; at + kLanes <= depth; at += kLanes) {
    zeros += hn::CountTrue(kFloats, hn::Eq(hn::LoadU(kFloats, row + at), hn::Zero(kFloats)));
  }
  return static_cast<int64_t>(zeros);
}

HWY_INLINE Terms FindTerms(const float* row, int64_t depth, void* local) {
  auto* values = static_cast<float*>(local);
  Terms terms{values, reinterpret_cast<int32_t*>(values + WholeVectors(depth))};
  ForEachVector(kFloats, depth, [&](size_t at, size_t lanes) NNMUX_SIMD_LAMBDA {
    const Floats x = LoadUpTo(kFloats, row + at, lanes);
    const auto kept = hn::Not(hn::Eq(x, hn::Zero(kFloats)));  // NaN too.
    const auto places = hn::BitCast(kFloats, hn::Iota(kInts, static_cast<int32_t>(at)));
    hn::StoreU(hn::Compress(x, kept), kFloats, terms.values + terms.count);
    hn::StoreU(hn::BitCast(kInts, hn::Compress(places, kept)), kInts, terms.places + terms.count);
    terms.count += static_cast<int64_t>(hn::CountTrue(kFloats, kept));
  });
  return terms;
}

template <int kVectors>
void MultiplyPanel(const Terms& terms, const Product& product, const float* panel, Range columns) {
  // So few sums would wait on each other, so odd terms get sums of their own.
  Floats sums[1][kVectors];
  Floats odd[kVectors];
  const auto load = [&](const float* from, int v) NNMUX_SIMD_LAMBDA {
    return from == nullptr
               ? hn::Zero(kFloats)
               : LoadUpTo(kFloats, from + columns.begin + v * kLanes, columns.size() - v * kLanes);
  };
  NNMUX_UNROLL for (int v = 0; v < kVectors; ++v) {
    sums[0][v] = load(product.bias, v);
    odd[v] = hn::Zero(kFloats);
  }
  const auto add = [&](int64_t term, Floats(&to)[kVectors]) NNMUX_SIMD_LAMBDA {
    const Floats x = hn::Set(kFloats, terms.values[term]);
    const float* weights = panel + int64_t{terms.places[term]} * kVectors * kLanes;
    NNMUX_UNROLL for (int v = 0; v < kVectors; ++v) {
      to[v] = hn::MulAdd(x, hn::Load(kFloats, weights + v * kLanes), to[v]);
    }
  };
  int64_t term = 0;
  for (; term + 1 < terms.count; term += 2) {
    add(term, sums[0]);
    add(term + 1, odd);
  }
  if (term < terms.count) add(term, sums[0]);
  NNMUX_UNROLL for (int v = 0; v < kVectors; ++v) {
    sums[0][v] = sums[0][v] + odd[v] + load(product.residual, v);
  }
  Activate(product.activation, sums);
  NNMUX_UNROLL for (int v = 0; v < kVectors; ++v) {
    StoreUpTo(sums[0][v], kFloats, product.output.data + columns.begin + v * kLanes,
              columns.size() - v * kLanes);
  }
}

void MultiplyRow(const Panels& matrix, const Product& product, Range panels, void* local) {
  static constexpr decltype(&MultiplyPanel<1>) kByWidth[TileFunctions::kMostVectors] = {
      MultiplyPanel<1>, MultiplyPanel<2>, MultiplyPanel<3>, MultiplyPanel<4>};
  // Weights that come from memory are up to a tenth slower to read through a list.
  if (8 * CountZeros(product.left.data, matrix.depth()) < matrix.depth()) {
    return matrix.Multiply(product, panels);
  }
  const Terms terms = FindTerms(product.left.data, matrix.depth(), local);
  for (int64_t panel = panels.begin; panel < panels.end; ++panel) {
    const Range columns = matrix.ColumnsOf({panel, panel + 1});
    kByWidth[(columns.size() - 1) / kLanes](
        terms, product, product.right + columns.begin * matrix.depth(), columns);
  }
}

auto FindRowProduct() { return MultiplyRow; }

bool AllAreFinite(std::span<const float> values) {
  // x - x is 0, or NaN where x is not finite.
  Floats found = hn::Zero(kFloats);
  ForEachVector(kFloats, values.size(), [&](size_t at, size_t lanes) NNMUX_SIMD_LAMBDA {
    const Floats x = LoadUpTo(kFloats, values.data() + at, lanes);
    found = hn::Or(found, hn::Sub(x, x));
  });
  return hn::AllTrue(kFloats, hn::Eq(found, hn::Zero(kFloats)));
}

}  // namespace
}  // namespace nnmux::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace nnmux {

HWY_EXPORT(FindRowProduct);
HWY_EXPORT(AllAreFinite);

bool SparseRow::Suits(const Panels& panels) {
  // Finding the zeros costs as much as multiplying by about eight columns.
  constexpr int64_t kLeastColumns = 64;
  constexpr int64_t kLeastDepth = 32;
  // The terms must stay in the first-level cache.
  constexpr int64_t kMostDepth = 4096;
  return panels.columns() >= kLeastColumns && panels.depth() >= kLeastDepth &&
         panels.depth() <= kMostDepth;
}

bool SparseRow::AreFinite(std::span<const float> packed) {
  return HWY_DYNAMIC_DISPATCH(AllAreFinite)(packed);
}

SparseRow::SparseRow(const Panels& panels)
    : panels_(panels), multiply_(HWY_DYNAMIC_DISPATCH(FindRowProduct)()) {}

size_t SparseRow::local_bytes() const {
  return 2 * RoundUp(panels_.depth(), BestTileFunctions().lanes) * sizeof(float);
}

void SparseRow::Multiply(const Product& product, Range panels, void* local) const {
  multiply_(panels_, product, panels, local);
}

}  // namespace nnmux
#endif
