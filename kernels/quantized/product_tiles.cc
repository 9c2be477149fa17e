// Multiplies the blocks of product.h by its panels.
#include <algorithm>
#include <cstring>

#include "kernels/quantized/product.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/quantized/product_tiles.cc"
#include "hwy/foreach_target.h"
#include "hwy/highway.h"
#include "kernels/quantized/levels-inl.h"

HWY_BEFORE_NAMESPACE();
namespace nnmux::quantized::HWY_NAMESPACE {
namespace {

// Six rows of these, a vector of weights for each and a broadcast fill 29 of AVX-512's 32
// registers, and 15 of the 16 that AVX2 has. NEON has 32, but its sums take two each.
constexpr int64_t kPanelVectors = kLanes == 16 ? 4 : 2;

// A block times one panel of `kVectors` vectors.
template <LaneForm kForm, int64_t kVectors>
class PanelProduct {
 public:
  HWY_INLINE PanelProduct(const Block& block, int64_t depth, const WeightPanel& panel,
                          const BlockOutput& output)
      : block_(block), depth_(depth), panel_(panel), output_(output) {
    NNMUX_UNROLLED
    for (int64_t v = 0; v < kVectors; ++v) {
      const IntVector weight_sums =
          hn::Load(kInts, panel.packed + kWeightSums * kWidth + v * kLanes);
      starts_[v] = hn::Mul(weight_sums, hn::Set(kInts, -block.zero));
    }
  }

  HWY_INLINE void Run() const {
    int64_t row = 0;
    for (; block_.rows - row > 4; row += kTileRows) Tile<kTileRows>(row);
    if (block_.rows - row > 2) return Tile<4>(row);
    if (block_.rows - row > 0) return Tile<2>(row);
  }

 private:
  static constexpr int64_t kWidth = kVectors * kLanes;

  template <int64_t kRows>
  HWY_INLINE void Tile(int64_t first_row) const {
    Sums<kForm> sums[kRows][kVectors];
    NNMUX_UNROLLED
    for (int64_t r = 0; r < kRows; ++r) {
      NNMUX_UNROLLED
      for (int64_t v = 0; v < kVectors; ++v) sums[r][v].Start(starts_[v]);
    }
    if (kForm == LaneForm::kQuads && block_.row_terms != nullptr) {
      NNMUX_UNROLLED
      for (int64_t r = 0; r < kRows; ++r) {
        const IntVector term = hn::Set(kInts, block_.row_terms[first_row + r]);
        NNMUX_UNROLLED
        for (int64_t v = 0; v < kVectors; ++v) sums[r][v].Start(hn::Add(starts_[v], term));
      }
    }

    // The last step may reach into the next row, where the weights are zero.
    const auto* levels = static_cast<const LevelOf<kForm>*>(block_.levels) + first_row * depth_;
    const auto* const end = levels + depth_;
    const int32_t* packed = panel_.packed + kChannelTerms * kWidth;
    do {
      IntVector weights[kVectors];
      NNMUX_UNROLLED
      for (int64_t v = 0; v < kVectors; ++v) weights[v] = hn::Load(kInts, packed + v * kLanes);
      NNMUX_UNROLLED
      for (int64_t r = 0; r < kRows; ++r) {
        int32_t lane;
        std::memcpy(&lane, levels + r * depth_, sizeof(lane));
        const IntVector broadcast = hn::Set(kInts, lane);
        NNMUX_UNROLLED
        for (int64_t v = 0; v < kVectors; ++v) sums[r][v].Add(broadcast, weights[v]);
      }
      levels += TermsOf(kForm);
      packed += kWidth;
    } while (levels < end);
    IntVector totals[kRows][kVectors];
    NNMUX_UNROLLED
    for (int64_t r = 0; r < kRows; ++r) {
      NNMUX_UNROLLED
      for (int64_t v = 0; v < kVectors; ++v) totals[r][v] = sums[r][v].Total();
    }

    NNMUX_UNROLLED
    for (int64_t r = 0; r < kRows; ++r) {
      if (r + 1 < kRows || first_row + r < block_.rows) StoreRow(totals[r], first_row + r);
    }
  }

  HWY_INLINE void StoreRow(const IntVector (&sums)[kVectors], int64_t row) const {
    if (HWY_UNLIKELY(output_.raw_sums)) {
      int32_t* to = static_cast<int32_t*>(output_.first) + row * output_.stride;
      NNMUX_UNROLLED
      for (int64_t v = 0; v < kVectors; ++v) {
        StoreUpTo(sums[v], kInts, to + v * kLanes,
                  v + 1 < kVectors ? kLanes : panel_.columns - v * kLanes);
      }
      return;
    }
    FloatVector levels[4];
    NNMUX_UNROLLED
    for (int64_t v = 0; v < 4; ++v) {
      levels[v] = v < kVectors ? Scaling(panel_.packed + v * kLanes, kWidth).Apply(sums[v])
                               : levels[v - kVectors];
    }
    const ByteVector bytes = Narrow(levels, output_.levels);
    uint8_t* to = static_cast<uint8_t*>(output_.first) + row * output_.stride;
    if (!kHasMaskedMemory<decltype(kBytes)> && panel_.columns == kWidth) {
      StoreFirst(bytes, kBytes, to, kWidth);
    } else {
      StoreFirst(bytes, kBytes, to, panel_.columns);
    }
  }

  // Copies, which stores of bytes cannot alias.
  const Block block_;
  const int64_t depth_;
  const WeightPanel panel_;
  const BlockOutput output_;
  IntVector starts_[kVectors];
};

template <LaneForm kForm, int64_t kVectors>
HWY_NOINLINE void MultiplyPanel(const Block& block, int64_t depth, const WeightPanel& panel,
                                const BlockOutput& output) {
  PanelProduct<kForm, kVectors>(block, depth, panel, output).Run();
}

template <LaneForm kForm, int64_t kVectors = kPanelVectors>
void Multiply(const Block& block, int64_t depth, const WeightPanel& panel,
              const BlockOutput& output) {
  if constexpr (kVectors > 1) {
    if (panel.columns <= (kVectors - 1) * kLanes) {
      return Multiply<kForm, kVectors - 1>(block, depth, panel, output);
    }
  }
  MultiplyPanel<kForm, kVectors>(block, depth, panel, output);
}

template <LaneForm kForm>
constexpr ProductRoutines kRoutines = {kForm, kLanes, kPanelVectors, Multiply<kForm>};

ProductRoutines Routines(bool weights_fit_bytes) {
  return weights_fit_bytes && HasQuads() ? kRoutines<kNarrowestForm> : kRoutines<LaneForm::kPairs>;
}

}  // namespace
}  // namespace nnmux::quantized::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace nnmux::quantized {

HWY_EXPORT(Routines);

ProductRoutines FindProductRoutines(bool weights_fit_bytes) {
  return HWY_DYNAMIC_DISPATCH(Routines)(weights_fit_bytes);
}

}  // namespace nnmux::quantized
#endif
