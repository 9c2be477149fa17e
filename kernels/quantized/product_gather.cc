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

// Appends levels to a block. Each call may write up to a vector more than it is asked for.
template <typename Level>
class BlockWriter {
 public:
  HWY_INLINE BlockWriter(const Image& image, const uint8_t* input, const Block& block)
      : flip_(hn::Set(Bytes(), block.input.flip)),
        zero_(hn::Set(Levels(), block.input.zero)),
        input_(input),
        input_bytes_(image.input_bytes()),
        next_(static_cast<Level*>(block.levels)) {}

  HWY_INLINE void Copy(int64_t from, int64_t count) {
    const int64_t whole = std::min(count, input_bytes_ - from - kStep + 1);
    int64_t at = 0;
    for (; at < whole; at += kStep) hn::StoreU(Load(from + at, kStep), Levels(), next_ + at);
    if (at < count) hn::StoreU(Load(from + at, count - at), Levels(), next_ + at);
    next_ += count;
  }

  HWY_INLINE void Pad(int64_t count) {
    for (int64_t at = 0; at < count; at += kStep) hn::StoreU(zero_, Levels(), next_ + at);
    next_ += count;
  }

 private:
  using Levels = hn::ScalableTag<Level>;
  using Bytes = hn::Rebind<uint8_t, Levels>;
  static constexpr int64_t kStep = hn::MaxLanes(Levels());

  HWY_INLINE hn::Vec<Levels> Load(int64_t from, int64_t count) const {
    const auto bytes = hn::Xor(LoadUpTo(Bytes(), input_ + from, count), flip_);
    if constexpr (sizeof(Level) == 1) {
      return bytes;
    } else {
      return hn::PromoteTo(Levels(), bytes);
    }
  }

  hn::Vec<Bytes> flip_;
  hn::Vec<Levels> zero_;
  const uint8_t* input_;
  int64_t input_bytes_;
  Level* next_;
};

// Appends `count` channels of the window of one output pixel. `line` counts through the batch.
template <typename Level>
HWY_INLINE void GatherWindow(const Image& image, int64_t first_channel, int64_t count, int64_t line,
                             int64_t column, BlockWriter<Level>& writer) {
  const auto& [batch, y, x, channels] = image;
  const int64_t first = line / y.output * y.input * image.row_bytes() + first_channel;
  const int64_t top = line % y.output * y.stride - y.pad_begin;
  const int64_t left = column * x.stride - x.pad_begin;
  const int64_t begin = std::clamp<int64_t>(-left, 0, x.kernel);
  const int64_t end = std::clamp(x.input - left, begin, x.kernel);
  for (int64_t row = top; row < top + y.span(); row += y.dilation) {
    const int64_t start = first + (row * x.input + left) * channels;
    if (row < 0 || row >= y.input) {
      writer.Pad(x.kernel * count);
    } else if (x.dilation == 1 && count == channels) {
      writer.Pad(begin * channels);
      writer.Copy(start + begin * channels, (end - begin) * channels);
      writer.Pad((x.kernel - end) * channels);
    } else {
      for (int64_t offset = 0; offset < x.span(); offset += x.dilation) {
        if (left + offset < 0 || left + offset >= x.input) {
          writer.Pad(count);
        } else {
          writer.Copy(start + offset * channels, count);
        }
      }
    }
  }
}

void SumRows(const BlockLayout& layout, const Block& block) {
  const int64_t whole = (layout.run_levels - 1) / kVectorBytes * kVectorBytes;
  const ByteVector ones = hn::Set(kBytes, 1);
  const ByteVector last = hn::IfThenElseZero(hn::FirstN(kBytes, layout.run_levels - whole), ones);
  for (int64_t row = 0; row < block.rows; ++row) {
    const auto* levels = static_cast<const uint8_t*>(block.levels) + layout.row_offsets[row];
    Sums<kNarrowestForm> sums;
    sums.Start(hn::Zero(kInts));
    const auto add = [&](int64_t at, ByteVector weights) NNMUX_SIMD_LAMBDA {
      sums.Add(hn::BitCast(kInts, hn::LoadU(kBytes, levels + at)), hn::BitCast(kInts, weights));
    };
    for (int64_t run = 0; run < layout.runs; ++run, levels += layout.run_pitch) {
      for (int64_t at = 0; at < whole; at += kVectorBytes) add(at, ones);
      add(whole, last);
    }
    block.row_terms[row] = hn::GetLane(hn::SumOfLanes(kInts, sums.Total())) * block.weight_shift;
  }
}

template <LaneForm kForm>
void Gather(const BlockLayout& layout, const uint8_t* input, const Block& block) {
  Image image = layout.image;
  auto& [batch, y, x, channels] = image;
  BlockWriter<LevelOf<kForm>> writer(image, input, block);
  if (layout.kind == BlockLayout::Kind::kPixels) {
    writer.Copy(block.first_row * channels, block.rows * channels);
  } else if (layout.kind == BlockLayout::Kind::kPatch) {
    // One window that covers all of the block's.
    y.kernel = Reach(y, block.rows / x.output);
    y.dilation = 1;
    x.kernel = Reach(x, x.output);
    GatherWindow(image, 0, channels, block.first_row / x.output, 0, writer);
  } else {
    const int64_t count = layout.group_channels;
    for (int64_t row = block.first_row; row < block.first_row + block.rows; ++row) {
      GatherWindow(image, block.group * count, count, row / x.output, row % x.output, writer);
    }
  }
  if (block.weight_shift != 0) SumRows(layout, block);
}

GatherRoutine Routine(LaneForm form) {
  return PickByForm(form, Gather<LaneForm::kPairs>, Gather<kNarrowestForm>);
}

}  // namespace
}  // namespace nnmux::quantized::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace nnmux::quantized {

HWY_EXPORT(Routine);

GatherRoutine FindGatherRoutine(LaneForm form) { return HWY_DYNAMIC_DISPATCH(Routine)(form); }

}  // namespace nnmux::quantized
#endif
