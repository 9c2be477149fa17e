// Depthwise convolution with the 3x3 window of most mobile networks, in registers.
//
// A strip, one vector of each output row, is computed down a few rows. Each input row is loaded at
// the window's three columns and interleaved once, and then serves every output row that sees it.
#include <algorithm>
#include <numeric>

#include "base/checked.h"
#include "kernels/quantized/depthwise_patch.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/quantized/depthwise_3x3.cc"
#include "hwy/foreach_target.h"
#include "hwy/highway.h"
#include "kernels/quantized/levels-inl.h"

HWY_BEFORE_NAMESPACE();
namespace nnmux::quantized::HWY_NAMESPACE {
namespace {

// Bounds the work of one patch.
constexpr int64_t kMostPatchRowBytes = 8 << 10;

// Products for each row of the window, with weights that are not split.
constexpr int64_t PartsOf(LaneForm form) { return DivideRoundingUp(3, TermsOf(form)); }

// The weights of the channels of one vector. Each row of the window takes `kParts` products: two of
// pairs, one of quads, or two of quads with split weights.
template <LaneForm kForm, int64_t kParts>
class Weights {
 public:
  // The levels under one row of the window.
  using Row = IntVector[kParts][4];

  static HWY_INLINE void Arrange(const ByteVector (&columns)[3], Row& row) {
    const auto& [left, middle, right] = columns;
    const ByteVector none = hn::Zero(kBytes);
    if constexpr (kForm == LaneForm::kQuads) {
      Interleave(left, middle, right, right, row[0]);
      if constexpr (kParts == 2) Interleave(left, middle, right, right, row[1]);
    } else {
      Interleave(left, none, middle, none, row[0]);
      Interleave(right, none, middle, none, row[1]);  // Its second weights are zero.
    }
  }

  HWY_INLINE Weights(const int32_t* packed, int64_t stride) {
    NNMUX_UNROLLED
    for (int64_t array = 0; array < 3 * kParts; ++array) {
      NNMUX_UNROLLED
      for (int64_t v = 0; v < 4; ++v) {
        weights_[array][v] = hn::LoadU(kInts, packed + array * stride + v * kLanes);
      }
    }
  }

  // Adds the products of the window's row `tap` to vector `v` of the sums.
  HWY_INLINE IntVector Add(IntVector start, int64_t tap, const Row& row, int64_t v) const {
    Sums<kForm> sums;
    sums.Start(start);
    NNMUX_UNROLLED
    for (int64_t part = 0; part < kParts; ++part) {
      sums.Add(row[part][v], weights_[tap * kParts + part][v]);
    }
    return sums.Total();
  }

 private:
  IntVector weights_[3 * kParts][4];
};

#if HWY_ARCH_ARM
// NEON widens single products as it adds them, which takes half the instructions that pairs do.
template <>
class Weights<LaneForm::kPairs, 2> {
 public:
  using Row = int16x8_t[3][2];

  static HWY_INLINE void Arrange(const ByteVector (&columns)[3], Row& row) {
    NNMUX_UNROLLED
    for (int64_t i = 0; i < 3; ++i) {
      row[i][0] = vreinterpretq_s16_u16(vmovl_u8(vget_low_u8(columns[i].raw)));
      row[i][1] = vreinterpretq_s16_u16(vmovl_high_u8(columns[i].raw));
    }
  }

  HWY_INLINE Weights(const int32_t* packed, int64_t stride) {
    NNMUX_UNROLLED
    for (int64_t tap = 0; tap < 3; ++tap) {
      NNMUX_UNROLLED
      for (int64_t i = 0; i < 6; ++i) {
        const int64_t column = i / 2;
        const int32_t* pairs = packed + (2 * tap + column / 2) * stride + i % 2 * 2 * kLanes;
        const int16x8_t low = vreinterpretq_s16_s32(vld1q_s32(pairs));
        const int16x8_t high = vreinterpretq_s16_s32(vld1q_s32(pairs + kLanes));
        weights_[tap][column][i % 2] = column == 1 ? vuzp2q_s16(low, high) : vuzp1q_s16(low, high);
      }
    }
  }

  HWY_INLINE IntVector Add(IntVector start, int64_t tap, const Row& row, int64_t v) const {
    int32x4_t sums = start.raw;
    NNMUX_UNROLLED
    for (int64_t i = 0; i < 3; ++i) {
      const int16x8_t levels = row[i][v / 2];
      const int16x8_t weights = weights_[tap][i][v / 2];
      sums = v % 2 == 0 ? vmlal_s16(sums, vget_low_s16(levels), vget_low_s16(weights))
                        : vmlal_high_s16(sums, levels, weights);
    }
    return IntVector(sums);
  }

 private:
  Row weights_[3];
};
#endif

// Those weights, with the terms of their channels.
template <LaneForm kForm, int64_t kParts>
class Filter {
 public:
  using Row = typename Weights<kForm, kParts>::Row;

  HWY_INLINE Filter(const DepthwiseLayer& layer, int64_t channel)
      : weights_(layer.packed + kChannelTerms * layer.packed_stride + channel,
                 layer.packed_stride) {
    NNMUX_UNROLLED
    for (int64_t v = 0; v < 4; ++v) {
      const int32_t* packed = layer.packed + channel + v * kLanes;
      starts_[v] = hn::Mul(hn::LoadU(kInts, packed + kWeightSums * layer.packed_stride),
                           hn::Set(kInts, -layer.input.zero_value()));
      scalings_[v] = Scaling(packed, layer.packed_stride);
    }
  }

  HWY_INLINE IntVector Top(const Row& row, int64_t v) const {
    return weights_.Add(starts_[v], 0, row, v);
  }
  HWY_INLINE IntVector Middle(IntVector sums, const Row& row, int64_t v) const {
    return weights_.Add(sums, 1, row, v);
  }
  HWY_INLINE FloatVector Bottom(IntVector sums, const Row& row, int64_t v) const {
    return scalings_[v].Apply(weights_.Add(sums, 2, row, v));
  }

 private:
  Weights<kForm, kParts> weights_;
  IntVector starts_[4];
  Scaling scalings_[4];
};

// Reads the rows of a strip, from the top. With two `kLoads`, a vector is made of every other pixel
// of two, which takes out a stride of 2. A pixel must then be a power of two of lanes.
template <LaneForm kForm, int64_t kParts, int64_t kLoads>
class RowReader {
 public:
  // `left` is the offset within a row of the vector under the window's first column.
  HWY_INLINE RowReader(const Image& image, const InputLevels& levels, const PatchRows& rows,
                       int64_t left)
      : flip_(hn::Set(kBytes, levels.flip)),
        zero_(hn::Set(kBytes, levels.zero)),
        row_(rows.starts) {
    const auto before = [](int64_t count) HWY_ATTR {
      return hn::FirstN(kBytes, std::min(std::max<int64_t>(count, 0), kVectorBytes));
    };
    NNMUX_UNROLLED
    for (int64_t i = 0; i < 3 * kLoads; ++i) {
      const int64_t at =
          left + i / kLoads * image.x.dilation * image.channels + i % kLoads * kVectorBytes;
      inside_[i] = hn::AndNot(before(-at), before(image.row_bytes() - at));
      offsets_[i] = std::clamp(at - rows.first, -kVectorBytes, rows.bytes);
    }
    const IntVector lane = hn::Iota(kInts, 0);
    const IntVector skipped = hn::And(lane, hn::Set(kInts, static_cast<int>(-image.channels / 4)));
    sources_ = hn::BitCast(kInts, TransposeLanes<4>(hn::BitCast(kBytes, hn::Add(lane, skipped))));
    Load();
  }

  // Each row is loaded one call ahead. See ConvolveStrip().
  HWY_INLINE void Next(typename Filter<kForm, kParts>::Row& row) {
    Weights<kForm, kParts>::Arrange(columns_, row);
    Load();
  }

 private:
  HWY_INLINE void Load() {
    const uint8_t* from = *row_++;
    // Adding flips the top bit too, and AVX-512 can mask an addition by bytes.
    const auto load = [&](int64_t i) NNMUX_SIMD_LAMBDA {
      return hn::IfThenElse(inside_[i], hn::Add(hn::LoadU(kBytes, from + offsets_[i]), flip_),
                            zero_);
    };
    NNMUX_UNROLLED
    for (int64_t i = 0; i < 3; ++i) {
      if constexpr (kLoads == 1) {
        columns_[i] = TransposeLanes<4>(load(i));
      } else {
        columns_[i] = EveryOtherPixel(load(2 * i), load(2 * i + 1));
      }
    }
  }

  HWY_INLINE ByteVector EveryOtherPixel(ByteVector first, ByteVector second) const {
    const IntVector last = hn::Set(kInts, kLanes - 1);
    const auto indices = hn::IndicesFromVec(kInts, hn::And(sources_, last));
    return hn::BitCast(kBytes,
                       hn::IfThenElse(hn::Gt(sources_, last),
                                      hn::TableLookupLanes(hn::BitCast(kInts, second), indices),
                                      hn::TableLookupLanes(hn::BitCast(kInts, first), indices)));
  }

  ByteVector flip_;
  ByteVector zero_;
  ByteVector columns_[3];
  // For each lane of a column, the lane of two loads that it comes from.
  IntVector sources_;
  hn::Mask<hn::ScalableTag<uint8_t>> inside_[3 * kLoads];
  int64_t offsets_[3 * kLoads];
  const uint8_t* const* row_;
};

struct StripOutput {
  uint8_t* first;
  int64_t pitch;
  int64_t rows;
  int64_t bytes;
  OutputLevels levels;
};

// From its loads to its store a row is one chain of some 50 cycles, of which a core's queues hold
// only two or three. So each turn of the loop loads one row, sums another and stores a third.
template <LaneForm kForm, int64_t kParts, int64_t kStride, int64_t kLoads>
HWY_INLINE void ConvolveStrip(const Filter<kForm, kParts>& filter,
                              RowReader<kForm, kParts, kLoads> reader, StripOutput output) {
  typename Filter<kForm, kParts>::Row row;
  // The sums of output rows that have seen one row of their window, and two.
  IntVector begun[4];
  IntVector due[4];
  const auto advance = [&](bool begins_next) NNMUX_SIMD_LAMBDA {
    NNMUX_UNROLLED
    for (int64_t v = 0; v < 4; ++v) {
      due[v] = filter.Middle(begun[v], row, v);
      if (begins_next) begun[v] = filter.Top(row, v);
    }
  };
  reader.Next(row);
  NNMUX_UNROLLED
  for (int64_t v = 0; v < 4; ++v) begun[v] = filter.Top(row, v);
  if constexpr (kStride == 1) {
    reader.Next(row);
    advance(true);
  }
  FloatVector levels[4];
  const auto sum_next_row = [&]() NNMUX_SIMD_LAMBDA {
    if constexpr (kStride == 2) {
      reader.Next(row);
      advance(false);
    }
    reader.Next(row);
    NNMUX_UNROLLED
    for (int64_t v = 0; v < 4; ++v) {
      levels[v] = filter.Bottom(due[v], row, v);
      if constexpr (kStride == 1) due[v] = filter.Middle(begun[v], row, v);
      begun[v] = filter.Top(row, v);
    }
  };
  sum_next_row();
  for (; output.rows > 1; --output.rows, output.first += output.pitch) {
    const ByteVector blocks = RoundToBlocks(levels);
    sum_next_row();
    StoreUpTo(ToOutputBytes(blocks, output.levels), kBytes, output.first, output.bytes);
  }
  StoreUpTo(Narrow(levels, output.levels), kBytes, output.first, output.bytes);
}

template <LaneForm kForm, int64_t kParts, int64_t kStride, int64_t kLoads>
void ConvolvePatch(const DepthwiseLayer& shared_layer, const PatchRows& rows,
                   const Patch& shared_patch, int64_t period, uint8_t* output) {
  // Copies, which stores of bytes cannot alias.
  const DepthwiseLayer layer = shared_layer;
  const Patch patch = shared_patch;
  const auto& [batch, y, x, channels] = layer.image;
  const int64_t pitch = x.output * channels;
  const int64_t bytes = patch.pixels * channels;
  const int64_t left = (patch.first_pixel * x.stride - x.pad_begin) * channels;
  output += (patch.image * y.output + patch.first_row) * pitch + patch.first_pixel * channels;
  int64_t channel = 0;
  for (int64_t phase = 0; phase < std::min(period, bytes); phase += kVectorBytes) {
    const Filter<kForm, kParts> filter(layer, channel);
    for (int64_t start = 0; start + phase < bytes; start += period) {
      ConvolveStrip<kForm, kParts, kStride, kLoads>(
          filter, {layer.image, layer.input, rows, left + start * x.stride + phase},
          {output + start + phase, pitch, patch.rows, std::min(period, bytes - start) - phase,
           layer.output});
    }
    for (channel += kVectorBytes; channel >= channels;) channel -= channels;
  }
}

// Whether several pixels of a strided row can share a vector. Only AVX-512's are wide enough for
// the 16 or 32 channels that networks have there.
bool JoinsStridedPixels(const Image& image) {
  return kLanes == 16 && image.x.stride == 2 && image.y.stride == 2 && image.channels >= 4 &&
         kVectorBytes / 2 % image.channels == 0;
}

template <LaneForm kForm, int64_t kParts>
auto PatchRoutine(const Image& image) {
  if constexpr (kLanes == 16) {
    if (JoinsStridedPixels(image)) return ConvolvePatch<kForm, kParts, 2, 2>;
  }
  return image.y.stride == 1 ? ConvolvePatch<kForm, kParts, 1, 1>
                             : ConvolvePatch<kForm, kParts, 2, 1>;
}

Work PatchWork(const DepthwiseLayer& layer, const Environment& environment) {
  const auto& [batch, y, x, channels] = layer.image;
  const bool one_part = layer.format.form == LaneForm::kQuads && !layer.split;
  auto quads = PatchRoutine<kNarrowestForm, PartsOf(kNarrowestForm)>(layer.image);
  if (layer.split) quads = PatchRoutine<kNarrowestForm, 2>(layer.image);
  const auto convolve =
      PickByForm(layer.format.form, PatchRoutine<LaneForm::kPairs, 2>(layer.image), quads);
  // The bytes of output after which vectors and channels line up again. With most strides, no
  // vector spans two pixels.
  const int64_t period = x.stride == 1 || JoinsStridedPixels(layer.image)
                             ? std::lcm(channels, kVectorBytes)
                             : channels;
  const int64_t pixels = std::min(DivideRoundingUp(kMostPatchRowBytes, channels), x.output);
  const int64_t across = DivideRoundingUp(x.output, pixels);

  const double row_vectors = static_cast<double>(DivideRoundingUp(period, kVectorBytes)) *
                             static_cast<double>(pixels * channels) / static_cast<double>(period);
  const double vector_nanoseconds = (one_part ? 4 : 7) + y.stride;
  // A unit is one row of a patch, so that tasks can share out an image of any height.
  const int64_t rows = y.output;
  const TaskSplit split =
      environment.Split(batch * across * rows, (row_vectors + 1) * vector_nanoseconds);
  const bool shared = environment.threads > 1 && split.tasks > 1;
  Work work =
      Work::Streaming({split.tasks, [=](const Task& task) {
                         const int64_t begin = split.begin(task.index);
                         const int64_t end = split.end(task.index);
                         for (int64_t unit = begin; unit < end;) {
                           const int64_t first_pixel = unit / rows % across * pixels;
                           const int64_t left = std::min(end - unit, rows - unit % rows);
                           Patch patch{unit / rows / across, unit % rows,
                                       left / DivideRoundingUp(left, kMostPatchRows), first_pixel,
                                       std::min(pixels, layer.image.x.output - first_pixel)};
                           patch.shares_top = shared && unit == begin && patch.first_row > 0;
                           unit += patch.rows;
                           patch.shares_bottom =
                               shared && unit == end && patch.first_row + patch.rows < rows;
                           const PatchRows source(layer, patch, task.input<uint8_t>(kProductLevels),
                                                  task.local<uint8_t>());
                           convolve(layer, source, patch, period, task.output<uint8_t>());
                         }
                       }});
  work.local_bytes = PatchRows::LocalBytes(layer.image, pixels);
  return work;
}

}  // namespace
}  // namespace nnmux::quantized::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace nnmux::quantized {

HWY_EXPORT(PatchWork);

Work Convolve3x3(const DepthwiseLayer& layer, const Environment& environment) {
  return HWY_DYNAMIC_DISPATCH(PatchWork)(layer, environment);
}

}  // namespace nnmux::quantized
#endif
