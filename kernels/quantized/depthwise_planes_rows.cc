// The vector code of depthwise_planes.h.
#include <algorithm>

#include "kernels/quantized/depthwise_planes.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/quantized/depthwise_planes_rows.cc"
#include "hwy/foreach_target.h"
#include "hwy/highway.h"
#include "kernels/quantized/levels-inl.h"

HWY_BEFORE_NAMESPACE();
namespace nnmux::quantized::HWY_NAMESPACE {
namespace {

// Four vectors of sums for each place, and four of weights, must stay in registers.
template <LaneForm kForm>
constexpr int64_t kTilePlaces = PanelVectors(kForm);

// Some pixels of one output row, and some of their channels.
struct Piece {
  const uint8_t* image;
  int64_t top;
  int64_t first_pixel;
  int64_t pixels;
  int64_t first_channel;
  int64_t channels;
};

// The input rows of one band.
template <LaneForm kForm>
class Band {
 public:
  // `padding` is a vector of the input's zero point.
  HWY_INLINE Band(const PlanePlan& plan, const Piece& piece, int64_t band, const uint8_t* input_end,
                  const uint8_t* padding)
      : flip_(hn::Set(kBytes, plan.input.flip)) {
    const WindowAxis& y = plan.image.y;
    NNMUX_UNROLLED
    for (int64_t i = 0; i < kRows; ++i) {
      const int64_t tap = band * kRows + i;
      const int64_t row = piece.top + tap * y.dilation;
      const bool inside = tap < y.kernel && row >= 0 && row < y.input;
      rows_[i] = inside ? piece.image + row * plan.image.row_bytes() : padding;
      moves_[i] = inside ? -1 : 0;
      if (inside) readable_ = input_end - rows_[i];
    }
  }

  // Interleaves `count` bytes from offset `from` of each row, and writes up to kVectorBytes more.
  HWY_INLINE void Copy(int64_t from, int64_t count, int32_t* to) const {
    for (const int64_t end = from + count; from < end; from += kVectorBytes, to += kVectorBytes) {
      ByteVector rows[kRows];
      if (HWY_LIKELY(readable_ - from >= kVectorBytes)) {
        Load(from, kVectorBytes, rows);
      } else {
        Load(from, readable_ - from, rows);
      }
      IntVector lanes[4];
      if constexpr (kForm == LaneForm::kQuads) {
        Interleave(rows[0], rows[1], rows[2], rows[3], lanes);
      } else {
        Interleave(rows[0], hn::Zero(kBytes), rows[1], hn::Zero(kBytes), lanes);
      }
      NNMUX_UNROLLED
      for (int64_t v = 0; v < 4; ++v) hn::StoreU(lanes[v], kInts, to + v * kLanes);
    }
  }

 private:
  static constexpr int64_t kRows = TermsOf(kForm);

  HWY_INLINE void Load(int64_t from, int64_t count, ByteVector (&rows)[kRows]) const {
    NNMUX_UNROLLED
    for (int64_t i = 0; i < kRows; ++i) {
      rows[i] = LoadForWidening(rows_[i] + (from & moves_[i]), count, flip_);
    }
  }

  ByteVector flip_;
  const uint8_t* rows_[kRows];
  // Masks the offset of a row in the padding.
  int64_t moves_[kRows];
  // From the start of the lowest row to the end of the tensor.
  int64_t readable_ = INT64_MAX;
};

HWY_INLINE void Fill(IntVector lanes, int64_t count, int32_t* to) {
  for (int64_t at = 0; at < count; at += kLanes) hn::StoreU(lanes, kInts, to + at);
}

template <LaneForm kForm>
HWY_INLINE void BuildPlanes(const PlanePlan& plan, const Piece& piece, const uint8_t* input_end,
                            const uint8_t* padding, int32_t* to) {
  const IntVector zero =
      hn::Set(kInts, plan.input.zero * (kForm == LaneForm::kQuads ? 0x01010101 : 0x00010001));
  const int64_t pitch = plan.slice_channels;
  const int64_t input_pitch = plan.image.x.stride * plan.image.channels;
  const int64_t channels = piece.channels;
  for (int64_t index = 0; index < plan.bands; ++index) {
    const Band<kForm> band(plan, piece, index, input_end, padding);
    for (const PlanePlan::Plane& plane : plan.planes) {
      const int64_t pixels = piece.pixels + plane.overhang;
      const int64_t first = std::clamp<int64_t>(plane.first_inside - piece.first_pixel, 0, pixels);
      const int64_t end = std::clamp(plane.end_inside - piece.first_pixel, first, pixels);
      int64_t from = (piece.first_pixel + first) * input_pitch +
                     plane.origin * plan.image.channels + piece.first_channel;
      Fill(zero, first * pitch, to);
      if (input_pitch == pitch) {
        band.Copy(from, (end - first) * pitch, to + first * pitch);
      } else {
        for (int64_t pixel = first; pixel < end; ++pixel, from += input_pitch) {
          band.Copy(from, channels, to + pixel * pitch);
        }
      }
      Fill(zero, (pixels - end) * pitch, to + end * pitch);
      to += plan.plane_stride;
    }
  }
}

// Vectors of output, evenly spaced, that all start at one channel.
struct Strip {
  int64_t channel;
  const int32_t* levels;
  int64_t level_step;
  uint8_t* output;
  int64_t output_step;
  // Bytes from `output` to the end of the piece.
  int64_t remaining;
  // The most bytes to write at each place.
  int64_t width;
};

template <LaneForm kForm>
class StripProduct {
 public:
  HWY_INLINE explicit StripProduct(const PlanePlan& plan)
      : packed_(plan.packed),
        packed_stride_(plan.packed_stride),
        tap_offsets_(plan.tap_offsets),
        zero_(plan.input.zero_value()),
        output_(plan.output) {}

  HWY_INLINE void Run(Strip strip) const {
    IntVector starts[4];
    NNMUX_UNROLLED
    for (int64_t v = 0; v < 4; ++v) {
      const int32_t* sums = packed_ + kWeightSums * packed_stride_ + strip.channel + v * kLanes;
      starts[v] = hn::Mul(hn::LoadU(kInts, sums), hn::Set(kInts, -zero_));
    }
    Tiles<kTilePlaces<kForm>>(starts, strip);
  }

 private:
  template <int64_t kPlaces>
  HWY_INLINE void Tiles(const IntVector (&starts)[4], Strip& strip) const {
    while (strip.remaining > (kPlaces - 1) * strip.output_step) {
      Tile<kPlaces>(starts, strip);
      if (kPlaces < kTilePlaces<kForm>) return;
      strip.levels += kPlaces * strip.level_step;
      strip.output += kPlaces * strip.output_step;
      strip.remaining -= kPlaces * strip.output_step;
    }
    if constexpr (kPlaces > 1) Tiles<kPlaces - 1>(starts, strip);
  }

  template <int64_t kPlaces>
  HWY_INLINE void Tile(const IntVector (&starts)[4], const Strip& strip) const {
    Sums<kForm> sums[kPlaces][4];
    NNMUX_UNROLLED
    for (int64_t p = 0; p < kPlaces; ++p) {
      NNMUX_UNROLLED
      for (int64_t v = 0; v < 4; ++v) sums[p][v].Start(starts[v]);
    }
    const int32_t* terms = packed_ + strip.channel;
    const int32_t* packed = terms + kChannelTerms * packed_stride_;
    const int64_t* tap = tap_offsets_.data();
    do {
      NNMUX_UNROLLED
      for (int64_t v = 0; v < 4; ++v) {
        const IntVector weights = hn::LoadU(kInts, packed + v * kLanes);
        NNMUX_UNROLLED
        for (int64_t p = 0; p < kPlaces; ++p) {
          const int32_t* levels = strip.levels + *tap + p * strip.level_step + v * kLanes;
          sums[p][v].Add(hn::LoadU(kInts, levels), weights);
        }
      }
      packed += packed_stride_;
    } while (++tap != tap_offsets_.data() + tap_offsets_.size());

    ByteVector bytes[kPlaces];
    NNMUX_UNROLLED
    for (int64_t p = 0; p < kPlaces; ++p) {
      FloatVector levels[4];
      NNMUX_UNROLLED
      for (int64_t v = 0; v < 4; ++v) {
        levels[v] = Scaling(terms + v * kLanes, packed_stride_).Apply(sums[p][v].Total());
      }
      bytes[p] = Narrow(levels, output_);
    }
    NNMUX_UNROLLED
    for (int64_t p = 0; p < kPlaces; ++p) {
      const int64_t offset = p * strip.output_step;
      StoreUpTo(bytes[p], kBytes, strip.output + offset,
                p + 1 < kPlaces ? strip.width : std::min(strip.width, strip.remaining - offset));
    }
  }

  // Copies, which stores of bytes cannot alias.
  const int32_t* const packed_;
  const int64_t packed_stride_;
  const std::span<const int64_t> tap_offsets_;
  const int32_t zero_;
  const OutputLevels output_;
};

// `output` is the piece's first pixel.
template <LaneForm kForm>
HWY_NOINLINE void MultiplyPlanes(const PlanePlan& plan, const Piece& piece, const int32_t* planes,
                                 uint8_t* output) {
  const StripProduct<kForm> product(plan);
  const int64_t channels = plan.image.channels;
  const bool flat = piece.channels == channels;
  const int64_t bytes = piece.pixels * channels - piece.first_channel;
  const int64_t span = flat ? std::min(plan.period, bytes) : piece.channels;
  const int64_t level_step = flat ? plan.period : plan.slice_channels;
  const int64_t output_step = flat ? plan.period : channels;
  int64_t channel = piece.first_channel;
  output += channel;
  for (int64_t at = 0; at < span; at += kVectorBytes, channel += kVectorBytes) {
    while (channel >= channels) channel -= channels;
    product.Run(
        {channel, planes + at, level_step, output + at, output_step, bytes - at, span - at});
  }
}

template <LaneForm kForm>
void Convolve(const PlanePlan& plan, const Task& task, int64_t begin, int64_t end) {
  const auto& [batch, y, x, channels] = plan.image;
  const uint8_t* input = task.input<uint8_t>(kProductLevels);
  const uint8_t* input_end = input + plan.image.input_bytes();
  HWY_ALIGN uint8_t padding[kVectorBytes];
  hn::Store(hn::Set(kBytes, plan.input.zero ^ plan.input.flip), kBytes, padding);

  int64_t line = begin / plan.row_pieces;
  int64_t row = line % y.output;
  Piece piece{.image = input + line / y.output * y.input * plan.image.row_bytes(),
              .first_pixel = begin % plan.row_pieces * plan.piece_pixels};
  for (int64_t unit = begin; unit < end; ++unit) {
    piece.top = row * y.stride - y.pad_begin;
    piece.pixels = std::min(plan.piece_pixels, x.output - piece.first_pixel);
    uint8_t* output = task.output<uint8_t>() + (line * x.output + piece.first_pixel) * channels;
    for (piece.first_channel = 0; piece.first_channel < channels;
         piece.first_channel += plan.slice_channels) {
      piece.channels = std::min(plan.slice_channels, channels - piece.first_channel);
      BuildPlanes<kForm>(plan, piece, input_end, padding, task.local<int32_t>());
      MultiplyPlanes<kForm>(plan, piece, task.local<int32_t>(), output);
    }
    piece.first_pixel += piece.pixels;
    if (piece.first_pixel < x.output) continue;
    piece.first_pixel = 0;
    ++line;
    if (++row < y.output) continue;
    row = 0;
    piece.image += y.input * plan.image.row_bytes();
  }
}

PlaneRoutine Routine(LaneForm form) {
  return PickByForm(form, Convolve<LaneForm::kPairs>, Convolve<kNarrowestForm>);
}

}  // namespace
}  // namespace nnmux::quantized::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace nnmux::quantized {

HWY_EXPORT(Routine);

PlaneRoutine FindPlaneRoutine(LaneForm form) { return HWY_DYNAMIC_DISPATCH(Routine)(form); }

}  // namespace nnmux::quantized
#endif
