// The register tile of the matrix product, and the packing of its panels.
#include "kernels/dense/tile.h"

#include <utility>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/dense/tile.cc"
#include <hwy/foreach_target.h>  // Before highway.h.
#include <hwy/highway.h>

#include "kernels/dense/activate-inl.h"

HWY_BEFORE_NAMESPACE();
namespace nnmux::HWY_NAMESPACE {
namespace {

// A tile needs a register for each sum, one for each vector of a panel's row and one for the left
// operand. Two multiply-add units with a latency of four want eight sums or more; past ten rows
// x86 runs out of registers for their addresses. On Arm, GCC loads every row's operand before it
// uses any, so each needs a register.
constexpr std::array<int, 5> kTileRows = kRegisters == 16 ? std::array{0, 10, 6, 4, 0}
                                         : HWY_ARCH_X86   ? std::array{0, 10, 8, 8, 6}
                                                          : std::array{0, 10, 8, 7, 5};
constexpr int kUsualVectors = kRegisters == 32 ? 4 : 2;
constexpr int kWidestVectors = kRegisters == 32 ? 4 : 3;

// A stream of addresses to fetch, one for each step of the depth.
struct Prefetcher {
  uintptr_t address;
  uintptr_t step;
};

template <int kRows, int kVectors>
class Tile {
 public:
  HWY_INLINE explicit Tile(const float* bias) {
    NNMUX_UNROLL for (int v = 0; v < kVectors; ++v) {
      const Floats start = hn::Load(kFloats, bias + v * kLanes);
      NNMUX_UNROLL for (int r = 0; r < kRows; ++r) sums_[r][v] = start;
    }
  }

  HWY_INLINE void Accumulate(const Product& product, int64_t first_row, const Panel& panel,
                             Prefetcher& prefetcher) {
    const float* rows[kRows];
    Locate(product.left, first_row, product.left.data, rows);
    if (const int32_t* offsets = product.depth_offsets) {
      Sweep(rows, panel.data, {0, panel.depth}, prefetcher,
            [offsets](int64_t k) NNMUX_SIMD_LAMBDA { return offsets[k]; });
      return;
    }
    for (const DepthRun& run : panel.runs) {
      Sweep(rows, panel.data + int64_t{run.first_row} * kVectors * kLanes,
            {run.offset, run.offset + run.length}, prefetcher,
            [](int64_t k) NNMUX_SIMD_LAMBDA { return k; });
    }
  }

  // A residual was written several layers ago and has often left the cache. Without this, the
  // tile's end waits for it with nothing else to do.
  HWY_INLINE static void FetchResidual(const Product& product, int64_t first_row, Range columns) {
    const float* residuals[kRows];
    Locate(product.output, first_row, product.residual + columns.begin, residuals);
    NNMUX_UNROLL for (int r = 0; r < kRows; ++r) {
      NNMUX_UNROLL for (size_t at = 0; at < kVectors * sizeof(Floats); at += kAlignment) {
        PrefetchToL2(reinterpret_cast<uintptr_t>(residuals[r]) + at);
      }
    }
  }

  // Adds the residual, activates and stores.
  HWY_INLINE void Store(const Product& product, int64_t first_row, Range columns) {
    const size_t last_lanes = columns.size() - (kVectors - 1) * kLanes;
    if (product.residual != nullptr) {
      const float* residuals[kRows];
      Locate(product.output, first_row, product.residual + columns.begin, residuals);
      ForEachSum(last_lanes, [&](Floats& sum, int r, int at, size_t lanes) NNMUX_SIMD_LAMBDA {
        sum += LoadUpTo(kFloats, residuals[r] + at, lanes);
      });
    }
    Activate(product.activation, sums_);
    float* outputs[kRows];
    Locate(product.output, first_row, product.output.data + columns.begin, outputs);
    ForEachSum(last_lanes, [&](Floats& sum, int r, int at, size_t lanes) NNMUX_SIMD_LAMBDA {
      StoreUpTo(sum, kFloats, outputs[r] + at, lanes);
    });
  }

 private:
  template <typename T, typename Start>
  HWY_INLINE static void Locate(const Rows<T>& matrix, int64_t first_row, Start base,
                                Start (&starts)[kRows]) {
    if (matrix.offsets != nullptr) {
      NNMUX_UNROLL for (int r = 0; r < kRows; ++r) starts[r] = base + matrix.offsets[first_row + r];
    } else {
      starts[0] = base + first_row * matrix.stride;
      NNMUX_UNROLL for (int r = 1; r < kRows; ++r) starts[r] = starts[r - 1] + matrix.stride;
    }
  }

  // Calls body(sum, row, column, lanes), with constant lanes unless the last vector is partial.
  template <typename Body>
  HWY_INLINE void ForEachSum(size_t last_lanes, const Body& body) {
    const auto visit = [&](size_t last) NNMUX_SIMD_LAMBDA {
      NNMUX_UNROLL for (int r = 0; r < kRows; ++r) {
        NNMUX_UNROLL for (int v = 0; v < kVectors; ++v) {
          body(sums_[r][v], r, v * kLanes, v == kVectors - 1 ? last : kLanes);
        }
      }
    };
    last_lanes < kLanes ? visit(last_lanes) : visit(kLanes);
  }

  template <typename Offset>
  HWY_INLINE void Sweep(const float* const (&rows)[kRows], const float* right, Range steps,
                        Prefetcher& prefetcher, const Offset& offset) {
    int64_t k = steps.begin;
    // So few sums would wait on each other, so odd steps get sums of their own.
    if constexpr (kRows * kVectors <= 4) {
      HWY_ALIGN static constexpr float kZeros[kVectors * kLanes] = {};
      Tile odd(kZeros);
      for (; k + 1 < steps.end; k += 2) {
        Step(rows, offset(k), right, prefetcher);
        odd.Step(rows, offset(k + 1), right, prefetcher);
      }
      ForEachSum(kLanes, [&](Floats& sum, int r, int at, size_t)
                             NNMUX_SIMD_LAMBDA { sum += odd.sums_[r][at / kLanes]; });
    }
    for (; k < steps.end; ++k) Step(rows, offset(k), right, prefetcher);
  }

  HWY_INLINE void Step(const float* const (&rows)[kRows], int64_t at, const float*& right,
                       Prefetcher& prefetcher) {
    Floats weights[kVectors];
    NNMUX_UNROLL for (int v = 0; v < kVectors; ++v) {
      weights[v] = hn::Load(kFloats, right + v * kLanes);
    }
    right += kVectors * kLanes;
    // Taller tiles have no register to spare, and narrow matrices seldom come from memory. A single
    // row reads as fast as any cache delivers, and leaves no time to fetch ahead in.
    if constexpr (kRows > 1 && kRows <= 8) {
      PrefetchToL2(prefetcher.address);
      prefetcher.address += prefetcher.step;
    }
    NNMUX_UNROLL for (int r = 0; r < kRows; ++r) {
      const Floats x = hn::Set(kFloats, rows[r][at]);
      NNMUX_UNROLL for (int v = 0; v < kVectors; ++v) {
        sums_[r][v] = hn::MulAdd(x, weights[v], sums_[r][v]);
      }
    }
  }

  Floats sums_[kRows][kVectors];
};

template <int kRows, int kVectors>
void MultiplyTiles(const Product& product, const Panel& panel, const float* bias, Range rows,
                   Prefetcher prefetcher) {
  for (int64_t row = rows.begin; row < rows.end; row += kRows) {
    Tile<kRows, kVectors> tile(bias);
    if (product.residual != nullptr) tile.FetchResidual(product, row, panel.columns);
    tile.Accumulate(product, row, panel, prefetcher);
    tile.Store(product, row, panel.columns);
  }
}

using TilesFunction = decltype(&MultiplyTiles<1, 1>);
using TilesByHeight = std::array<TilesFunction, kTileRows[1] + 1>;

template <int kVectors>
constexpr TilesByHeight TilesOfWidth() {
  return []<int... kLess>(std::integer_sequence<int, kLess...>) {
    return TilesByHeight{nullptr, MultiplyTiles<kLess + 1, kVectors>...};
  }
  (std::make_integer_sequence<int, kTileRows[kVectors]>());
}

constexpr TilesByHeight kTiles[] = {
    {}, TilesOfWidth<1>(), TilesOfWidth<2>(), TilesOfWidth<3>(), TilesOfWidth<4>()};

void MultiplyPanel(const Product& product, const Panel& panel) {
  const int64_t width = WholeVectors(panel.columns.size());
  HWY_ALIGN float bias[kWidestVectors * kLanes];
  for (int64_t at = 0; at < width; at += kLanes) {
    hn::Store(product.bias == nullptr ? hn::Zero(kFloats)
                                      : LoadUpTo(kFloats, product.bias + panel.columns.begin + at,
                                                 panel.columns.size() - at),
              kFloats, bias + at);
  }
  // Tiles differ by at most one row, since a last tile of one or two would wait on its own sums.
  const int64_t vectors = width / kLanes;
  const int64_t tiles = DivideRoundingUp(product.rows, kTileRows[vectors]);
  const int64_t height = product.rows / tiles;
  const int64_t taller = product.rows % tiles;
  const int64_t split = taller * (height + 1);

  // Between them the tiles fetch the next panel, at an even pace and at most a line a step.
  const auto step = std::min<uintptr_t>(DivideRoundingUp(width * sizeof(float), tiles), kAlignment);
  Prefetcher prefetcher{reinterpret_cast<uintptr_t>(panel.upcoming), step};
  if (taller > 0) kTiles[vectors][height + 1](product, panel, bias, {0, split}, prefetcher);
  prefetcher.address += taller * panel.depth * step;
  kTiles[vectors][height](product, panel, bias, {split, product.rows}, prefetcher);
}

// Four rows of `to` get four elements from each of four rows of `from`.
HWY_INLINE void Transpose4x4(const float* from, int64_t from_stride, float* to, int64_t to_stride) {
  const hn::Full128<float> d;
  const auto a = hn::LoadU(d, from);
  const auto b = hn::LoadU(d, from + from_stride);
  const auto c = hn::LoadU(d, from + 2 * from_stride);
  const auto e = hn::LoadU(d, from + 3 * from_stride);
  const auto ac_low = hn::InterleaveLower(d, a, c);
  const auto ac_high = hn::InterleaveUpper(d, a, c);
  const auto be_low = hn::InterleaveLower(d, b, e);
  const auto be_high = hn::InterleaveUpper(d, b, e);
  hn::StoreU(hn::InterleaveLower(d, ac_low, be_low), d, to);
  hn::StoreU(hn::InterleaveUpper(d, ac_low, be_low), d, to + to_stride);
  hn::StoreU(hn::InterleaveLower(d, ac_high, be_high), d, to + 2 * to_stride);
  hn::StoreU(hn::InterleaveUpper(d, ac_high, be_high), d, to + 3 * to_stride);
}

void PackPanel(MatrixView matrix, int64_t rows, int64_t columns, float* packed) {
  const int64_t width = WholeVectors(columns);
  if (matrix.column_stride == 1) {
    for (int64_t row = 0; row < rows; ++row) {
      for (int64_t at = 0; at < width; at += kLanes) {
        hn::Store(LoadUpTo(kFloats, matrix.data + row * matrix.row_stride + at, columns - at),
                  kFloats, packed + row * width + at);
      }
    }
    return;
  }
  const int64_t block_rows = matrix.row_stride == 1 ? rows / 4 * 4 : 0;
  const int64_t block_columns = columns / 4 * 4;
  for (int64_t row = 0; row < block_rows; row += 4) {
    for (int64_t column = 0; column < block_columns; column += 4) {
      Transpose4x4(matrix.data + column * matrix.column_stride + row, matrix.column_stride,
                   packed + row * width + column, width);
    }
  }
  // In bands that stay in the first-level cache while one column after another is read along.
  constexpr int64_t kBand = 64;
  for (int64_t top = 0; top < rows; top += kBand) {
    for (int64_t column = 0; column < width; ++column) {
      const int64_t first = column < block_columns ? std::max(top, block_rows) : top;
      for (int64_t row = first; row < std::min(top + kBand, rows); ++row) {
        packed[row * width + column] =
            column < columns ? matrix.data[row * matrix.row_stride + column * matrix.column_stride]
                             : 0;
      }
    }
  }
}

const TileFunctions* GetTileFunctions() {
  static constexpr TileFunctions kFunctions{kLanes,    kUsualVectors, kWidestVectors,
                                            kTileRows, MultiplyPanel, PackPanel};
  return &kFunctions;
}

}  // namespace
}  // namespace nnmux::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace nnmux {

HWY_EXPORT(GetTileFunctions);

const TileFunctions& BestTileFunctions() { return *HWY_DYNAMIC_DISPATCH(GetTileFunctions)(); }

}  // namespace nnmux
#endif
