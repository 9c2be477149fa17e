// The register tile for narrow matrices. A vector of sums holds half as many columns as it has
// lanes, each twice: once for the even steps of the depth and once for the odd. So one load feeds
// twice the multiply-adds that it otherwise would, and 8, 24 or 40 columns waste no lanes of 16.
#include "kernels/dense/tile.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/dense/paired_tile.cc"
#include <hwy/foreach_target.h>  // Before highway.h.
#include <hwy/highway.h>

#include "kernels/dense/activate-inl.h"

HWY_BEFORE_NAMESPACE();
namespace nnmux::HWY_NAMESPACE {
namespace {

// By the number of half vectors. See kTileRows in tile.cc. With four lanes nothing is gained.
constexpr std::array<int, 6> kPairedRows = kLanes == 16  ? std::array{0, 8, 8, 8, 0, 5}
                                           : kLanes == 8 ? std::array{0, 8, 6, 4, 0, 0}
                                                         : std::array{0, 0, 0, 0, 0, 0};

// A last tile that would pass the end repeats the last row, which saves compiling other heights.
template <int kRows, int kHalves>
void MultiplyPairs(const Product& product, const Panel& panel) {
  constexpr int kVectors = (kHalves + 1) / 2;
  const int64_t columns = panel.columns.size();
  const auto lanes_of = [&](int v) NNMUX_SIMD_LAMBDA {
    return v + 1 < kVectors ? kLanes : static_cast<size_t>(columns - v * kLanes);
  };
  for (int64_t first = 0; first < product.rows; first += kRows) {
    const float* rows[kRows];
    NNMUX_UNROLL for (int r = 0; r < kRows; ++r) {
      rows[r] = product.left.data + HWY_MIN(first + r, product.rows - 1) * product.left.stride;
    }
    Floats pairs[kRows][kHalves];
    ForEachOf(pairs, [](Floats& sum, int, int) NNMUX_SIMD_LAMBDA { sum = hn::Zero(kFloats); });
    const float* right = panel.data;
    for (int64_t k = 0; k < panel.depth; k += 2, right += kHalves * kLanes) {
      Floats weights[kHalves];
      NNMUX_UNROLL for (int h = 0; h < kHalves; ++h) {
        weights[h] = hn::Load(kFloats, right + h * kLanes);
      }
      NNMUX_UNROLL for (int r = 0; r < kRows; ++r) {
        const Floats x = RepeatPair(rows[r] + k);
        NNMUX_UNROLL for (int h = 0; h < kHalves; ++h) {
          pairs[r][h] = hn::MulAdd(x, weights[h], pairs[r][h]);
        }
      }
    }

    Floats sums[kRows][kVectors];
    ForEachOf(sums, [&](Floats& sum, int r, int v) NNMUX_SIMD_LAMBDA {
      const Floats low = pairs[r][2 * v];
      const Floats high = pairs[r][HWY_MIN(2 * v + 1, kHalves - 1)];
      sum = hn::ConcatEven(kFloats, high, low) + hn::ConcatOdd(kFloats, high, low);
    });
    if (const float* bias = product.bias) {
      ForEachOf(sums, [&](Floats& sum, int, int v) NNMUX_SIMD_LAMBDA {
        sum += LoadUpTo(kFloats, bias + v * kLanes, lanes_of(v));
      });
    }
    const int64_t stride = product.output.stride;
    const int64_t count = product.rows - first;
    if (const float* residual = product.residual) {
      ForEachOf(sums, [&](Floats& sum, int r, int v) NNMUX_SIMD_LAMBDA {
        if (r >= count) return;
        sum += LoadUpTo(kFloats, residual + (first + r) * stride + v * kLanes, lanes_of(v));
      });
    }
    Activate(product.activation, sums);
    float* output = product.output.data + first * stride;
    ForEachOf(sums, [&](Floats& sum, int r, int v) NNMUX_SIMD_LAMBDA {
      if (r < count) StoreChannels(sum, output + r * stride + v * kLanes, lanes_of(v));
    });
  }
}

template <int kHalves>
constexpr PairedTile TileOf() {
  if constexpr (kPairedRows[kHalves] == 0) {
    return {};
  } else {
    return {kPairedRows[kHalves], MultiplyPairs<kPairedRows[kHalves], kHalves>};
  }
}

PairedTile GetPairedTile(int64_t columns) {
  static constexpr PairedTile kTiles[] = {{},          TileOf<1>(), TileOf<2>(),
                                          TileOf<3>(), {},          TileOf<5>()};
  const int64_t halves = DivideRoundingUp(columns, kLanes / 2);
  return halves < std::ssize(kTiles) ? kTiles[halves] : PairedTile{};
}

}  // namespace
}  // namespace nnmux::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace nnmux {

HWY_EXPORT(GetPairedTile);

PairedTile BestPairedTile(int64_t columns) { return HWY_DYNAMIC_DISPATCH(GetPairedTile)(columns); }

}  // namespace nnmux
#endif
