// Gathers the blocks of product.h.
#include <algorithm>

#include "kernels/quantized/product.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/quantized/product_gather.cc"
#include "hwy/foreach_target.h"
#include "hwy/highway.h"
#include "kernels/quantized/levels-inl.h"

HWY_BEFORE_NAMESPACE();
namespace nnmux::quantized::HWY_NAMESPACE {
namespace {

// Appends levels to a block. Each call may write up to a vector of `D` more than it is asked for.
template <class D>
class BlockWriter {
 public:
  static constexpr int64_t kStep = hn::MaxLanes(D());

  HWY_INLINE BlockWriter(const GatherPlan& plan, const uint8_t* input, const Block& block)
      : flip_(hn::Set(Bytes(), plan.flip)),
        zero_(hn::Set(D(), block.zero)),
        input_(input),
        input_bytes_(plan.image.input_bytes()),
        next_(static_cast<hn::TFromD<D>*>(block.levels)) {}

  HWY_INLINE void Copy(int64_t from, int64_t count) {
    const int64_t whole = std::min(count, input_bytes_ - from - kStep + 1);
    int64_t at = 0;
    for (; at < whole; at += kStep) hn::StoreU(Load(from + at, kStep), D(), next_ + at);
    if (at < count) hn::StoreU(Load(from + at, count - at), D(), next_ + at);
    next_ += count;
  }

  HWY_INLINE void Pad(int64_t count) {
    for (int64_t at = 0; at < count; at += kStep) hn::StoreU(zero_, D(), next_ + at);
    next_ += count;
  }

  // Whether a whole vector can be read at `first`, at `last` and between them.
  HWY_INLINE bool CanRead(int64_t first, int64_t last) const {
    return first >= 0 && last + kStep <= input_bytes_;
  }

  // Copies `runs` runs of `count` <= kStep levels, `pitch` apart, with padding outside `inside`.
  HWY_INLINE void CopyShort(int64_t from, int64_t pitch, int64_t runs, int64_t count,
                            hn::Mask<D> inside) {
    do {
      hn::StoreU(hn::IfThenElse(inside, Load(from, kStep), zero_), D(), next_);
      from += pitch;
      next_ += count;
    } while (--runs > 0);
  }

 private:
  using Bytes = hn::Rebind<uint8_t, D>;

  HWY_INLINE hn::Vec<D> Load(int64_t from, int64_t count) const {
    const auto bytes = hn::Xor(LoadUpTo(Bytes(), input_ + from, count), flip_);
    if constexpr (std::is_same_v<D, Bytes>) {
      return bytes;
    } else {
      return hn::PromoteTo(D(), bytes);
    }
  }

  hn::Vec<Bytes> flip_;
  hn::Vec<D> zero_;
  const uint8_t* input_;
  int64_t input_bytes_;
  hn::TFromD<D>* next_;
};

// Whether each row of the window is one run of the input's bytes.
bool HasContiguousRows(const GatherPlan& plan) {
  return plan.image.x.dilation == 1 && plan.group_channels == plan.image.channels;
}

// The taps of an undilated window that starts at `start` that are inside the image.
struct Overlap {
  HWY_INLINE Overlap(const WindowAxis& axis, int64_t start)
      : begin(std::min(std::max<int64_t>(-start, 0), axis.kernel)),
        end(std::min(std::max(axis.input - start, begin), axis.kernel)) {}

  int64_t begin;
  int64_t end;
};

// The windows of some pixels of one output row.
struct Line {
  int64_t first;  // The offset of the group's first channel in the image.
  int64_t top;
  int64_t left;
  int64_t pixels;
};

template <class D>
HWY_INLINE void GatherAnyLine(const GatherPlan& plan, Line line, BlockWriter<D>& writer) {
  const auto& [batch, y, x, channels] = plan.image;
  for (; line.pixels > 0; --line.pixels, line.left += x.stride) {
    const Overlap columns(x, line.left);
    for (int64_t tap_y = 0; tap_y < y.kernel; ++tap_y) {
      const int64_t row = line.top + tap_y * y.dilation;
      const int64_t start = line.first + (row * x.input + line.left) * channels;
      if (row < 0 || row >= y.input) {
        writer.Pad(x.kernel * plan.group_channels);
      } else if (HasContiguousRows(plan)) {
        writer.Pad(columns.begin * channels);
        writer.Copy(start + columns.begin * channels, (columns.end - columns.begin) * channels);
        writer.Pad((x.kernel - columns.end) * channels);
      } else {
        for (int64_t offset = 0; offset < x.span(); offset += x.dilation) {
          if (line.left + offset < 0 || line.left + offset >= x.input) {
            writer.Pad(plan.group_channels);
          } else {
            writer.Copy(start + offset * channels, plan.group_channels);
          }
        }
      }
    }
  }
}

// For undilated windows whose rows each fit a vector, as in a first layer with its 1 or 3 channels.
// The product is then so short that gathering would otherwise take most of the time.
template <class D>
HWY_INLINE void GatherShortLine(const GatherPlan& plan, Line line, BlockWriter<D>& writer) {
  const auto& [batch, y, x, channels] = plan.image;
  const int64_t run = x.kernel * channels;
  const int64_t pitch = plan.image.row_bytes();
  const Overlap rows(y, line.top);
  const int64_t runs = rows.end - rows.begin;
  const int64_t start = line.first + (line.top + rows.begin) * pitch;
  while (line.pixels > 0) {
    int64_t from = start + line.left * channels;
    const auto readable = [&] { return writer.CanRead(from, from + (runs - 1) * pitch); };
    if (runs == y.kernel && line.left >= 0) {
      for (; line.pixels > 1 && line.left + x.kernel <= x.input && readable(); --line.pixels) {
        writer.CopyShort(from, pitch, runs, run, hn::FirstN(D(), writer.kStep));
        line.left += x.stride;
        from += x.stride * channels;
      }
    }
    if (HWY_LIKELY(runs > 0 && readable())) {
      const Overlap columns(x, line.left);
      writer.Pad(rows.begin * run);
      writer.CopyShort(from, pitch, runs, run,
                       hn::AndNot(hn::FirstN(D(), columns.begin * channels),
                                  hn::FirstN(D(), columns.end * channels)));
      writer.Pad((y.kernel - rows.end) * run);
    } else {
      GatherAnyLine(plan, {line.first, line.top, line.left, 1}, writer);
    }
    line.left += x.stride;
    --line.pixels;
  }
}

HWY_NOINLINE void SumRows(const GatherPlan& plan, const Block& block) {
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

template <class D, bool kShort>
void GatherWindows(const GatherPlan& shared_plan, const uint8_t* input, const Block& block) {
  const GatherPlan plan = shared_plan;  // A copy, which stores of bytes cannot alias.
  const auto& [batch, y, x, channels] = plan.image;
  const int64_t image_bytes = y.input * plan.image.row_bytes();
  BlockWriter<D> writer(plan, input, block);
  int64_t column = block.first_row % x.output;
  int64_t row = block.first_row / x.output % y.output;
  int64_t first =
      block.first_row / x.output / y.output * image_bytes + block.group * plan.group_channels;
  for (int64_t pixels = block.rows; pixels > 0; column = 0) {
    const Line line{first, row * y.stride - y.pad_begin, column * x.stride - x.pad_begin,
                    std::min(pixels, x.output - column)};
    if constexpr (kShort) {
      GatherShortLine(plan, line, writer);
    } else {
      GatherAnyLine(plan, line, writer);
    }
    pixels -= line.pixels;
    if (++row < y.output) continue;
    row = 0;
    first += image_bytes;
  }
  if (block.row_terms != nullptr) SumRows(plan, block);
}

template <class D>
void GatherPixels(const GatherPlan& plan, const uint8_t* input, const Block& block) {
  BlockWriter<D>(plan, input, block).Copy(block.first_row * plan.depth, block.rows * plan.depth);
  if (block.row_terms != nullptr) SumRows(plan, block);
}

template <typename Level>
GatherRoutine RoutineFor(const GatherPlan& plan) {
  using Full = hn::ScalableTag<Level>;
  // Few loads and stores of this size straddle cache lines.
  using Small = hn::CappedTag<Level, 16>;
  if (plan.pointwise) return GatherPixels<Full>;
  if (HasContiguousRows(plan) && plan.image.y.dilation == 1) {
    const int64_t run = plan.image.x.kernel * plan.image.channels;
    if (run <= BlockWriter<Small>::kStep) return GatherWindows<Small, true>;
    if (run <= BlockWriter<Full>::kStep) return GatherWindows<Full, true>;
  }
  return GatherWindows<Full, false>;
}

GatherRoutine Routine(const GatherPlan& plan, LaneForm form) {
  return form == kNarrowestForm ? RoutineFor<LevelOf<kNarrowestForm>>(plan)
                                : RoutineFor<LevelOf<LaneForm::kPairs>>(plan);
}

}  // namespace
}  // namespace nnmux::quantized::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace nnmux::quantized {

HWY_EXPORT(Routine);

GatherRoutine FindGatherRoutine(const GatherPlan& plan, LaneForm form) {
  return HWY_DYNAMIC_DISPATCH(Routine)(plan, form);
}

}  // namespace nnmux::quantized
#endif
