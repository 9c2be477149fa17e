// Multiplies the blocks of product.h by its panels.
#include <algorithm>

#include "kernels/quantized/product.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/quantized/product_tiles.cc"
#include "hwy/foreach_target.h"
#include "hwy/highway.h"
#include "kernels/quantized/levels-inl.h"

HWY_BEFORE_NAMESPACE();
namespace nnmux::quantized::HWY_NAMESPACE {
namespace {

// A block times one panel of `kVectors` vectors.
template <LaneForm kForm, int64_t kVectors>
class PanelProduct {
 public:
  HWY_INLINE PanelProduct(const BlockLayout& layout, const Block& block, const WeightPanel& panel,
                          const BlockOutput& output)
      : row_offsets_(layout.row_offsets.data()),
        run_levels_(layout.run_levels),
        run_pitch_(layout.run_pitch),
        runs_end_(layout.runs * layout.run_pitch),
        block_(block),
        panel_(panel),
        output_(output),
        joins_rows_(output.stride == panel.columns &&
                    (kClosesGaps ? panel.columns % 4 == 0 : panel.columns == kWidth)) {
    NNMUX_UNROLLED
    for (int64_t v = 0; v < kVectors; ++v) {
      const int32_t* weight_sums = panel.packed + kWeightSums * kWidth + v * kLanes;
      starts_[v] = hn::Mul(hn::Load(kInts, weight_sums), hn::Set(kInts, -block.input.zero_value()));
    }
  }

  HWY_INLINE void Run() const {
    int64_t row = 0;
    // Two tiles of four are faster than one of six and one of two, which waits on its own sums.
    const int64_t rest = block_.rows % kTallRows;
    const bool ends_in_fours = kTallRows == 6 && (rest == 1 || rest == 2);
    for (; block_.rows - row >= (ends_in_fours ? 9 : kTallRows - 1); row += kTallRows) {
      Tile<kTallRows>(row);
    }
    for (; block_.rows - row > 2; row += 4) Tile<4>(row);
    if (block_.rows - row > 0) Tile<2>(row);
  }

 private:
  static constexpr int64_t kWidth = kVectors * kLanes;
  // AVX-512 can drop the unused lanes between the rows of a vector.
  static constexpr bool kClosesGaps = kLanes == 16;
  // Eight sums keep two units busy, and fill two vectors of levels.
  static constexpr int64_t kTallRows = kVectors == 1 ? 8 : kTileRows;

  // Its last row may be past the block's.
  template <int64_t kRows>
  HWY_INLINE void Tile(int64_t first_row) const {
    IntVector totals[kRows][kVectors];
    SumTile(first_row, totals);
    const bool has_last_row = first_row + kRows <= block_.rows;
    if (HWY_UNLIKELY(!Is8Bit(output_.type))) {
      NNMUX_UNROLLED
      for (int64_t r = 0; r < kRows; ++r) {
        if (r + 1 < kRows || has_last_row) StoreSums(totals[r], first_row + r);
      }
      return;
    }
    // Narrowing takes four vectors, so those of a narrow panel come from several rows.
    constexpr int64_t kRowsAtOnce = 4 / kVectors;
    uint8_t* to = static_cast<uint8_t*>(output_.first) + first_row * output_.stride;
    NNMUX_UNROLLED
    for (int64_t first = 0; first < kRows; first += kRowsAtOnce) {
      const int64_t rows = std::min(kRowsAtOnce, kRows - first);
      FloatVector levels[4];
      NNMUX_UNROLLED
      for (int64_t i = 0; i < 4; ++i) {
        const Scaling scaling(panel_.packed + i % kVectors * kLanes, kWidth);
        levels[i] = i < rows * kVectors ? scaling.Apply(totals[first + i / kVectors][i % kVectors])
                                        : levels[i % kVectors];
      }
      const ByteVector bytes = Narrow(levels, output_.levels);
      if (kRowsAtOnce > 1 && rows == kRowsAtOnce && joins_rows_ &&
          (first + rows < kRows || has_last_row)) {
        StoreJoinedRows(bytes, to);
        to += kRowsAtOnce * output_.stride;
        continue;
      }
      NNMUX_UNROLLED
      for (int64_t r = 0; r < rows; ++r, to += output_.stride) {
        if (first + r + 1 < kRows || has_last_row) StoreLevels(bytes, r * kWidth, to);
      }
    }
  }

  template <int64_t kRows>
  HWY_INLINE void SumTile(int64_t first_row, IntVector (&totals)[kRows][kVectors]) const {
    Sums<kForm> sums[kRows][kVectors];
    const LevelOf<kForm>* levels[kRows];
    NNMUX_UNROLLED
    for (int64_t r = 0; r < kRows; ++r) {
      levels[r] = static_cast<const LevelOf<kForm>*>(block_.levels) + row_offsets_[first_row + r];
      NNMUX_UNROLLED
      for (int64_t v = 0; v < kVectors; ++v) sums[r][v].Start(starts_[v]);
    }
    if (kForm == LaneForm::kQuads && block_.weight_shift != 0) {
      NNMUX_UNROLLED
      for (int64_t r = 0; r < kRows; ++r) {
        const IntVector term = hn::Set(kInts, block_.row_terms[first_row + r]);
        NNMUX_UNROLLED
        for (int64_t v = 0; v < kVectors; ++v) sums[r][v].Start(hn::Add(starts_[v], term));
      }
    }

    const int32_t* packed = panel_.packed + kChannelTerms * kWidth;
    int64_t run = 0;
    do {
      // A run's last step may reach past it, where the weights are zero.
      int64_t at = run;
      do {
        IntVector weights[kVectors];
        NNMUX_UNROLLED
        for (int64_t v = 0; v < kVectors; ++v) weights[v] = hn::Load(kInts, packed + v * kLanes);
        NNMUX_UNROLLED
        for (int64_t r = 0; r < kRows; ++r) {
          const auto lane = LoadSharedLane<kForm>(levels[r] + at);
          NNMUX_UNROLLED
          for (int64_t v = 0; v < kVectors; ++v) sums[r][v].Add(lane, weights[v]);
        }
        packed += kWidth;
      } while ((at += TermsOf(kForm)) < run + run_levels_);
    } while ((run += run_pitch_) < runs_end_);

    NNMUX_UNROLLED
    for (int64_t r = 0; r < kRows; ++r) {
      NNMUX_UNROLLED
      for (int64_t v = 0; v < kVectors; ++v) totals[r][v] = sums[r][v].Total();
    }
  }

  // As int32, or scaled to float32.
  HWY_INLINE void StoreSums(const IntVector (&sums)[kVectors], int64_t row) const {
    int32_t* to = static_cast<int32_t*>(output_.first) + row * output_.stride;
    NNMUX_UNROLLED
    for (int64_t v = 0; v < kVectors; ++v) {
      IntVector bits = sums[v];
      if (output_.terms != nullptr) {
        bits = hn::BitCast(kInts, Scaling(output_.terms + v * kLanes, kWidth).Apply(bits));
      }
      StoreUpTo(bits, kInts, to + v * kLanes,
                v + 1 < kVectors ? kLanes : panel_.columns - v * kLanes);
    }
  }

  // Stores all the vector's rows at once.
  HWY_INLINE void StoreJoinedRows(ByteVector bytes, uint8_t* to) const {
    if constexpr (kClosesGaps) {
      if (panel_.columns < kWidth) {
        const IntVector place = hn::And(hn::Iota(kInts, 0), hn::Set(kInts, kWidth / 4 - 1));
        const auto used = hn::Lt(place, hn::Set(kInts, static_cast<int32_t>(panel_.columns / 4)));
        return StoreFirst(hn::BitCast(kBytes, hn::Compress(hn::BitCast(kInts, bytes), used)),
                          kBytes, to, 4 / kVectors * panel_.columns);
      }
    }
    hn::StoreU(bytes, kBytes, to);
  }

  // Stores a row that starts at byte `first` of the vector.
  HWY_INLINE void StoreLevels(ByteVector bytes, int64_t first, uint8_t* to) const {
    using Row = hn::CappedTag<uint8_t, kVectors == 3 ? kVectorBytes : kWidth>;
    const hn::Vec<Row> row = Part(Row(), bytes, first);
    if (kHasMaskedMemory<Row> || panel_.columns < kWidth) {
      StoreFirst(row, Row(), to, panel_.columns);
    } else {
      hn::StoreU(row, Row(), to);
    }
  }

  // The lanes of `Row` that start at lane `first`, a multiple of their number.
  template <class Row, class Vector>
  static HWY_INLINE hn::Vec<Row> Part(Row row, Vector v, int64_t first) {
    if constexpr (std::is_same_v<Vector, hn::Vec<Row>>) {
      return v;
    } else {
      const hn::Half<hn::DFromV<Vector>> half;
      constexpr int64_t kHalf = hn::MaxLanes(decltype(half)());
      return Part(row, first < kHalf ? hn::LowerHalf(half, v) : hn::UpperHalf(half, v),
                  first % kHalf);
    }
  }

  // Copies, which stores of bytes cannot alias.
  const int32_t* const row_offsets_;
  const int64_t run_levels_;
  const int64_t run_pitch_;
  const int64_t runs_end_;
  const Block block_;
  const WeightPanel panel_;
  const BlockOutput output_;
  // Whether the output's rows follow each other, so that several can be stored as one vector.
  const bool joins_rows_;
  IntVector starts_[kVectors];
};

template <LaneForm kForm, int64_t kVectors = PanelVectors(kForm)>
HWY_NOINLINE void Multiply(const BlockLayout& layout, const Block& block, const WeightPanel& panel,
                           const BlockOutput& output) {
  if constexpr (kVectors > 1) {
    if (panel.columns <= (kVectors - 1) * kLanes) {
      return Multiply<kForm, kVectors - 1>(layout, block, panel, output);
    }
  }
  PanelProduct<kForm, kVectors>(layout, block, panel, output).Run();
}

MultiplyRoutine Routine(LaneForm form) {
  return PickByForm(form, Multiply<LaneForm::kPairs>, Multiply<kNarrowestForm>);
}

}  // namespace
}  // namespace nnmux::quantized::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace nnmux::quantized {

HWY_EXPORT(Routine);

MultiplyRoutine FindMultiplyRoutine(LaneForm form) { return HWY_DYNAMIC_DISPATCH(Routine)(form); }

}  // namespace nnmux::quantized
#endif
