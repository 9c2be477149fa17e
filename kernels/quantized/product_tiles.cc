// The vector code of product.h.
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

template <LaneForm kForm>
using LevelOf = std::conditional_t<kForm == LaneForm::kQuads, uint8_t, int16_t>;

// Appends levels to a block. Each call may write up to a vector of `D` more than it is asked for.
template <class D>
class BlockWriter {
 public:
  HWY_INLINE BlockWriter(const GatherPlan& plan, const uint8_t* input, const Block& block)
      : flip_(hn::Set(Narrow(), plan.flip)),
        zero_(hn::Set(D(), block.zero)),
        input_(input),
        input_bytes_(plan.image.input_bytes()),
        next_(static_cast<hn::TFromD<D>*>(block.levels)) {}

  HWY_INLINE void Copy(int64_t from, int64_t count) {
    for (int64_t at = 0; at < count; at += kStep) {
      const auto bytes = LoadUpTo(Narrow(), input_ + from + at, input_bytes_ - from - at);
      if constexpr (std::is_same_v<D, Narrow>) {
        hn::StoreU(hn::Xor(bytes, flip_), D(), next_ + at);
      } else {
        hn::StoreU(hn::PromoteTo(D(), hn::Xor(bytes, flip_)), D(), next_ + at);
      }
    }
    next_ += count;
  }

  HWY_INLINE void Pad(int64_t count) {
    for (int64_t at = 0; at < count; at += kStep) hn::StoreU(zero_, D(), next_ + at);
    next_ += count;
  }

 private:
  using Narrow = hn::Rebind<uint8_t, D>;
  static constexpr int64_t kStep = hn::MaxLanes(D());

  hn::Vec<Narrow> flip_;
  hn::Vec<D> zero_;
  const uint8_t* input_;
  int64_t input_bytes_;
  hn::TFromD<D>* next_;
};

// Whether each row of the window is one run of the input's bytes.
bool HasContiguousRows(const GatherPlan& plan) {
  return plan.image.x.dilation == 1 && plan.group_channels == plan.image.channels;
}

// `first` is the offset of the group's first channel in the image, and `top` and `left` may lie in
// the padding.
template <class Writer>
HWY_INLINE void GatherWindow(const GatherPlan& plan, int64_t first, int64_t top, int64_t left,
                             Writer& writer) {
  const auto& [batch, y, x, channels] = plan.image;
  const int64_t before = std::clamp<int64_t>(-left, 0, x.kernel);
  const int64_t inside = std::clamp(x.input - left, before, x.kernel) - before;
  for (int64_t tap_y = 0; tap_y < y.kernel; ++tap_y) {
    const int64_t row = top + tap_y * y.dilation;
    if (row < 0 || row >= y.input) {
      writer.Pad(x.kernel * plan.group_channels);
      continue;
    }
    const int64_t start = first + row * x.input * channels;
    if (HasContiguousRows(plan)) {
      writer.Pad(before * channels);
      writer.Copy(start + (left + before) * channels, inside * channels);
      writer.Pad((x.kernel - before - inside) * channels);
      continue;
    }
    for (int64_t tap_x = 0; tap_x < x.kernel; ++tap_x) {
      const int64_t column = left + tap_x * x.dilation;
      if (column < 0 || column >= x.input) {
        writer.Pad(plan.group_channels);
      } else {
        writer.Copy(start + column * channels, plan.group_channels);
      }
    }
  }
}

template <class D>
void GatherWindows(const GatherPlan& shared_plan, const uint8_t* input, const Block& block) {
  const GatherPlan plan = shared_plan;  // A copy, which stores of bytes cannot alias.
  const auto& [batch, y, x, channels] = plan.image;
  const int64_t row_bytes = plan.image.row_bytes();
  BlockWriter<D> writer(plan, input, block);
  int64_t column = block.first_row % x.output;
  int64_t line = block.first_row / x.output;
  for (int64_t rows = block.rows; rows > 0; column = 0, ++line) {
    const int64_t first = line / y.output * y.input * row_bytes + block.group * plan.group_channels;
    const int64_t top = line % y.output * y.stride - y.pad_begin;
    const bool plain = HasContiguousRows(plan) && top >= 0 && top + y.span() <= y.input;
    for (; column < x.output && rows > 0; ++column, --rows) {
      const int64_t left = column * x.stride - x.pad_begin;
      if (HWY_UNLIKELY(!plain || left < 0 || left + x.kernel > x.input)) {
        GatherWindow(plan, first, top, left, writer);
        continue;
      }
      int64_t from = first + top * row_bytes + left * channels;
      for (int64_t tap_y = 0; tap_y < y.kernel; ++tap_y, from += y.dilation * row_bytes) {
        writer.Copy(from, x.kernel * channels);
      }
    }
  }
}

void SumRows(const GatherPlan& plan, const Block& block) {
  const hn::ScalableTag<uint64_t> wide;
  const int64_t depth = plan.depth;
  const int64_t whole = (depth - 1) / kVectorBytes * kVectorBytes;
  const auto last = hn::FirstN(kBytes, depth - whole);
  const auto* levels = static_cast<const uint8_t*>(block.levels);
  for (int64_t row = 0; row < block.rows; ++row, levels += depth) {
    auto sums = hn::SumsOf8(hn::IfThenElseZero(last, hn::LoadU(kBytes, levels + whole)));
    for (int64_t at = 0; at < whole; at += kVectorBytes) {
      sums = hn::Add(sums, hn::SumsOf8(hn::LoadU(kBytes, levels + at)));
    }
    block.row_terms[row] =
        static_cast<int32_t>(hn::GetLane(hn::SumOfLanes(wide, sums))) * plan.weight_shift;
  }
}

template <LaneForm kForm>
void Gather(const GatherPlan& plan, const uint8_t* input, const Block& block) {
  using Long = hn::ScalableTag<LevelOf<kForm>>;
  // The runs of a first layer, with its 1 or 3 channels, are far shorter than a vector.
  using Short = hn::CappedTag<LevelOf<kForm>, 16>;
  if (plan.pointwise) {
    BlockWriter<Long>(plan, input, block)
        .Copy(block.first_row * plan.depth, block.rows * plan.depth);
  } else if (plan.group_channels * (HasContiguousRows(plan) ? plan.image.x.kernel : 1) <= 16) {
    GatherWindows<Short>(plan, input, block);
  } else {
    GatherWindows<Long>(plan, input, block);
  }
  if (block.row_terms != nullptr) SumRows(plan, block);
}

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

    NNMUX_UNROLLED
    for (int64_t r = 0; r < kRows; ++r) {
      if (r + 1 < kRows || first_row + r < block_.rows) StoreRow(sums[r], first_row + r);
    }
  }

  HWY_INLINE void StoreRow(const Sums<kForm> (&sums)[kVectors], int64_t row) const {
    if (HWY_UNLIKELY(output_.raw_sums)) {
      int32_t* to = static_cast<int32_t*>(output_.first) + row * output_.stride;
      NNMUX_UNROLLED
      for (int64_t v = 0; v < kVectors; ++v) {
        StoreUpTo(sums[v].Total(), kInts, to + v * kLanes,
                  v + 1 < kVectors ? kLanes : panel_.columns - v * kLanes);
      }
      return;
    }
    FloatVector levels[4];
    NNMUX_UNROLLED
    for (int64_t v = 0; v < 4; ++v) {
      levels[v] = v < kVectors ? Rescale(sums[v].Total(), panel_.packed + v * kLanes, kWidth)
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
constexpr ProductRoutines kRoutines = {kForm, kLanes, kPanelVectors, Gather<kForm>,
                                       Multiply<kForm>};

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
