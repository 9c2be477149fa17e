// Depthwise convolution with the 3x3 window of most mobile networks, in registers.
//
// A strip, one vector of each output row, is computed down a few rows. Each input row is loaded at
// the window's three columns and interleaved once, and then serves every output row that sees it.
#include <algorithm>
#include <cstring>
#include <numeric>

#include "base/checked.h"
#include "kernels/quantized/depthwise.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/quantized/depthwise_3x3.cc"
#include "hwy/foreach_target.h"
#include "hwy/highway.h"
#include "kernels/quantized/levels-inl.h"

HWY_BEFORE_NAMESPACE();
namespace nnmux::quantized::HWY_NAMESPACE {
namespace {

// A strip reads two rows more than it writes, so longer ones waste less. But its neighbour reads
// the same cache lines, and the rows of some images all fall in one set of the cache.
constexpr int64_t kMostStripRows = 14;
// Bounds the work of one patch.
constexpr int64_t kMostPatchRowBytes = 8 << 10;

// Lets vectors be loaded across either end of the input, from copies of those ends.
class Source {
 public:
  Source(const DepthwiseLayer& layer, const uint8_t* input)
      : input_(input), last_(layer.image.input_bytes() - kVectorBytes) {
    std::memset(ends_, layer.input.zero ^ layer.input.flip, sizeof(ends_));
    const int64_t size = layer.image.input_bytes();
    const int64_t count = std::min(size, kVectorBytes);
    std::copy_n(input, count, ends_ + kVectorBytes);
    std::copy_n(input + size - count, count, ends_ + 3 * kVectorBytes - count);
  }

  const uint8_t* input() const { return input_; }
  // The last offset of a vector that lies within the input.
  int64_t last() const { return last_; }
  const uint8_t* padding() const { return ends_; }

  HWY_INLINE const uint8_t* At(int64_t offset) const {
    if (offset < 0) return ends_ + std::max<int64_t>(offset + kVectorBytes, 0);
    if (offset <= last_) return input_ + offset;
    return ends_ + 2 * kVectorBytes + std::min(offset - last_, kVectorBytes);
  }

 private:
  const uint8_t* input_;
  int64_t last_;
  // Padding, the first vector, the last vector and padding.
  HWY_ALIGN uint8_t ends_[4 * kVectorBytes];
};

// Products for each row of the window, with weights that are not split.
constexpr int64_t PartsOf(LaneForm form) { return DivideRoundingUp(3, TermsOf(form)); }

// A rectangle of one image's output.
struct Patch {
  int64_t image;
  int64_t first_row;
  int64_t rows;
  int64_t first_pixel;
  int64_t pixels;
};

// The weights and terms of the channels of one vector. Each row of the window takes `kParts`
// products: two of pairs, one of quads, or two of quads with split weights.
template <LaneForm kForm, int64_t kParts>
class Filter {
 public:
  using Row = IntVector[kParts][4];

  HWY_INLINE Filter(const DepthwiseLayer& layer, int64_t channel) {
    NNMUX_UNROLLED
    for (int64_t v = 0; v < 4; ++v) {
      const int32_t* packed = layer.packed + channel + v * kLanes;
      starts_[v] = hn::Mul(hn::LoadU(kInts, packed + kWeightSums * layer.packed_stride),
                           hn::Set(kInts, -layer.input.zero_value()));
      scalings_[v] = Scaling(packed, layer.packed_stride);
      NNMUX_UNROLLED
      for (int64_t array = 0; array < 3 * kParts; ++array) {
        weights_[array][v] =
            hn::LoadU(kInts, packed + (kChannelTerms + array) * layer.packed_stride);
      }
    }
  }

  HWY_INLINE IntVector Top(const Row& row, int64_t v) const { return Add(starts_[v], 0, row, v); }
  HWY_INLINE IntVector Middle(IntVector sums, const Row& row, int64_t v) const {
    return Add(sums, 1, row, v);
  }
  HWY_INLINE FloatVector Bottom(IntVector sums, const Row& row, int64_t v) const {
    return scalings_[v].Apply(Add(sums, 2, row, v));
  }

 private:
  HWY_INLINE IntVector Add(IntVector start, int64_t tap, const Row& row, int64_t v) const {
    Sums<kForm> sums;
    sums.Start(start);
    NNMUX_UNROLLED
    for (int64_t part = 0; part < kParts; ++part) {
      sums.Add(row[part][v], weights_[tap * kParts + part][v]);
    }
    return sums.Total();
  }

  IntVector weights_[3 * kParts][4];
  IntVector starts_[4];
  Scaling scalings_[4];
};

// Reads the rows of a strip, from the top.
template <LaneForm kForm, int64_t kParts>
class RowReader {
 public:
  // `left` is the offset within a row of the vector under the window's first column.
  HWY_INLINE RowReader(const Image& image, const InputLevels& levels, const Source& source,
                       const Patch& patch, int64_t left)
      : source_(source),
        flip_(hn::Set(kBytes, levels.flip)),
        zero_(hn::Set(kBytes, levels.zero)),
        height_(image.y.input),
        pitch_(image.row_bytes()),
        spacing_(image.x.dilation * image.channels),
        row_(patch.first_row * image.y.stride - image.y.pad_begin),
        offset_((patch.image * height_ + row_) * pitch_ + left) {
    const auto before = [](int64_t count) HWY_ATTR {
      return hn::FirstN(kBytes, std::min(std::max<int64_t>(count, 0), kVectorBytes));
    };
    NNMUX_UNROLLED
    for (int64_t i = 0; i < 3; ++i, left += spacing_) {
      inside_[i] = hn::AndNot(before(-left), before(pitch_ - left));
    }
  }

  HWY_INLINE void Next(typename Filter<kForm, kParts>::Row& row) {
    const bool in_image = row_ >= 0 && row_ < height_;
    const uint8_t* from[3];
    if (HWY_LIKELY(in_image && offset_ >= 0 && offset_ + 2 * spacing_ <= source_.last())) {
      NNMUX_UNROLLED
      for (int64_t i = 0; i < 3; ++i) from[i] = source_.input() + offset_ + i * spacing_;
    } else {
      NNMUX_UNROLLED
      for (int64_t i = 0; i < 3; ++i) {
        from[i] = in_image ? source_.At(offset_ + i * spacing_) : source_.padding();
      }
    }
    // Adding flips the top bit too, and AVX-512 can mask an addition by bytes.
    ByteVector columns[3];
    NNMUX_UNROLLED
    for (int64_t i = 0; i < 3; ++i) {
      columns[i] = TransposeLanes<4>(
          hn::IfThenElse(inside_[i], hn::Add(hn::LoadU(kBytes, from[i]), flip_), zero_));
    }
    const ByteVector none = hn::Zero(kBytes);
    if constexpr (kForm == LaneForm::kQuads) {
      Interleave(columns[0], columns[1], columns[2], columns[2], row[0]);
      if constexpr (kParts == 2) Interleave(columns[0], columns[1], columns[2], columns[2], row[1]);
    } else {
      Interleave(columns[0], none, columns[1], none, row[0]);
      Interleave(columns[2], none, columns[1], none, row[1]);  // Its second weights are zero.
    }
    ++row_;
    offset_ += pitch_;
  }

 private:
  const Source& source_;
  ByteVector flip_;
  ByteVector zero_;
  hn::Mask<hn::ScalableTag<uint8_t>> inside_[3];
  int64_t height_;
  int64_t pitch_;
  int64_t spacing_;
  int64_t row_;
  int64_t offset_;
};

struct StripOutput {
  uint8_t* first;
  int64_t pitch;
  int64_t rows;
  int64_t bytes;
  OutputLevels levels;
};

template <LaneForm kForm, int64_t kParts, int64_t kStride>
HWY_INLINE void ConvolveStrip(const Filter<kForm, kParts>& filter, RowReader<kForm, kParts> reader,
                              StripOutput output) {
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
  for (; output.rows > 0; --output.rows, output.first += output.pitch) {
    if constexpr (kStride == 2) {
      reader.Next(row);
      advance(false);
    }
    reader.Next(row);
    FloatVector levels[4];
    NNMUX_UNROLLED
    for (int64_t v = 0; v < 4; ++v) {
      levels[v] = filter.Bottom(due[v], row, v);
      if constexpr (kStride == 1) due[v] = filter.Middle(begun[v], row, v);
      begun[v] = filter.Top(row, v);
    }
    StoreUpTo(Narrow(levels, output.levels), kBytes, output.first, output.bytes);
  }
}

template <LaneForm kForm, int64_t kParts, int64_t kStride>
void ConvolvePatch(const DepthwiseLayer& shared_layer, const Source& source,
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
      ConvolveStrip<kForm, kParts, kStride>(
          filter, {layer.image, layer.input, source, patch, left + start * x.stride + phase},
          {output + start + phase, pitch, patch.rows, std::min(period, bytes - start) - phase,
           layer.output});
    }
    for (channel += kVectorBytes; channel >= channels;) channel -= channels;
  }
}

// The rows above and below a task's own were written on another core. Strips would wait for them a
// cache line at a time, which cost MobileNetV2 4% on two threads. GCC drops a call to a function
// that only prefetches, so this must be inlined.
HWY_INLINE void PrefetchOuterRows(const Image& image, const uint8_t* input, const Patch& patch) {
  const auto& [batch, y, x, channels] = image;
  const int64_t top = patch.first_row * y.stride - y.pad_begin;
  const int64_t begin = patch.first_pixel * x.stride * channels;
  const int64_t end = std::min(begin + 2 * kMostPatchRowBytes, image.row_bytes());
  for (const int64_t row : {top, top + (patch.rows - 1) * y.stride + 2}) {
    if (row < 0 || row >= y.input) continue;
    const uint8_t* levels = input + (patch.image * y.input + row) * image.row_bytes();
    for (int64_t at = begin; at < end; at += kAlignment) __builtin_prefetch(levels + at);
  }
}

template <LaneForm kForm, int64_t kParts>
auto PatchRoutine(int64_t stride) {
  return stride == 1 ? ConvolvePatch<kForm, kParts, 1> : ConvolvePatch<kForm, kParts, 2>;
}

Step PatchStep(const DepthwiseLayer& layer, const Environment& environment) {
  const auto& [batch, y, x, channels] = layer.image;
  const bool one_part = layer.format.form == LaneForm::kQuads && !layer.split;
  auto quads = PatchRoutine<kNarrowestForm, PartsOf(kNarrowestForm)>(y.stride);
  if (layer.split) quads = PatchRoutine<kNarrowestForm, 2>(y.stride);
  const auto convolve =
      PickByForm(layer.format.form, PatchRoutine<LaneForm::kPairs, 2>(y.stride), quads);
  // The bytes of output after which vectors and channels line up again. With a stride, no vector
  // spans two pixels.
  const int64_t period = x.stride == 1 ? std::lcm(channels, kVectorBytes) : channels;
  const int64_t pixels = std::min(DivideRoundingUp(kMostPatchRowBytes, channels), x.output);
  const int64_t across = DivideRoundingUp(x.output, pixels);

  const double row_vectors = static_cast<double>(DivideRoundingUp(period, kVectorBytes)) *
                             static_cast<double>(pixels * channels) / static_cast<double>(period);
  const double vector_nanoseconds = (one_part ? 4 : 7) + y.stride;
  // A unit is one row of a patch, so that tasks can share out an image of any height.
  const int64_t rows = y.output;
  const bool shared = environment.threads > 1;
  return environment.ParallelFor(
      batch * across * rows, (row_vectors + 1) * vector_nanoseconds,
      [=](const Task& task, int64_t begin, int64_t end) {
        const Source source(layer, task.input<uint8_t>(kProductLevels));
        while (begin < end) {
          const int64_t first_pixel = begin / rows % across * pixels;
          const int64_t left = std::min(end - begin, rows - begin % rows);
          const Patch patch{begin / rows / across, begin % rows,
                            left / DivideRoundingUp(left, kMostStripRows), first_pixel,
                            std::min(pixels, layer.image.x.output - first_pixel)};
          if (shared) PrefetchOuterRows(layer.image, source.input(), patch);
          convolve(layer, source, patch, period, task.output<uint8_t>());
          begin += patch.rows;
        }
      });
}

}  // namespace
}  // namespace nnmux::quantized::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace nnmux::quantized {

HWY_EXPORT(PatchStep);

Work Convolve3x3(const DepthwiseLayer& layer, const Environment& environment) {
  return Work::Streaming(HWY_DYNAMIC_DISPATCH(PatchStep)(layer, environment));
}

}  // namespace nnmux::quantized
#endif
