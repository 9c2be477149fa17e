// Average pooling of levels: channels last, or of whole planes. Sums are exact, and rounded once.
#include <algorithm>
#include <cmath>

#include "base/checked.h"
#include "graph/ops/whole_planes.h"
#include "kernels/quantized/quantized.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/quantized/average_pool.cc"
#include "hwy/foreach_target.h"
#include "hwy/highway.h"
#include "kernels/quantized/levels-inl.h"

HWY_BEFORE_NAMESPACE();
namespace nnmux::quantized::HWY_NAMESPACE {
namespace {

// The part of one axis of a window that is inside the image, and the extent that it averages over.
struct Cover {
  Cover(const WindowAxis& axis, int64_t output, bool count_padding) {
    const int64_t start = output * axis.stride - axis.pad_begin;
    begin = std::clamp<int64_t>(start, 0, axis.input);
    end = std::clamp(start + axis.kernel, begin, axis.input);
    counted =
        count_padding ? std::min(axis.kernel, axis.input + axis.pad_end - start) : end - begin;
  }

  int64_t begin;
  int64_t end;
  int64_t counted;
};

class Averager {
 public:
  Averager(const ConvGeometry& pool, const QuantizedForm& form, bool count_padding)
      : image_(pool),
        input_(form.inputs[0]),
        output_(form),
        ratio_(form.inputs[0].scale / form.output.scale),
        count_padding_(count_padding) {}

  // A unit is one vector of the channels of one output pixel.
  int64_t pixel_units() const { return DivideRoundingUp(image_.channels, kVectorBytes); }

  void operator()(const Task& task, int64_t begin, int64_t end) const {
    const auto& [batch, y, x, channels] = image_;
    while (begin < end) {
      const int64_t pixel = begin / pixel_units();
      const int64_t line = pixel / x.output;
      const Cover rows(y, line % y.output, count_padding_);
      const Cover columns(x, pixel % x.output, count_padding_);
      const int64_t image = line / y.output * y.input * image_.row_bytes();
      for (int64_t channel = begin % pixel_units() * kVectorBytes;
           channel < channels && begin < end; channel += kVectorBytes, ++begin) {
        StoreUpTo(Average(task.input<uint8_t>(0), image + channel, rows, columns), kBytes,
                  task.output<uint8_t>() + pixel * channels + channel, channels - channel);
      }
    }
  }

 private:
  HWY_INLINE ByteVector Average(const uint8_t* input, int64_t first, const Cover& rows,
                                const Cover& columns) const {
    const auto inside =
        static_cast<int32_t>((rows.end - rows.begin) * (columns.end - columns.begin));
    const IntVector start = hn::Set(kInts, -inside * input_.zero);
    IntVector sums[4] = {start, start, start, start};
    for (int64_t row = rows.begin; row < rows.end; ++row) {
      for (int64_t column = columns.begin; column < columns.end; ++column) {
        const int64_t at = first + row * image_.row_bytes() + column * image_.channels;
        IntVector levels[4];
        LoadWidened(input + at, image_.input_bytes() - at, hn::Set(kBytes, input_.flip), levels);
        NNMUX_UNROLLED
        for (int64_t v = 0; v < 4; ++v) sums[v] = hn::Add(sums[v], levels[v]);
      }
    }
    const auto counted = static_cast<float>(std::max<int64_t>(rows.counted * columns.counted, 1));
    FloatVector levels[4];
    NNMUX_UNROLLED
    for (int64_t v = 0; v < 4; ++v) {
      levels[v] =
          Bounded(hn::MulAdd(hn::ConvertTo(kFloats, sums[v]), hn::Set(kFloats, ratio_ / counted),
                             hn::Set(kFloats, output_.zero)));
    }
    return Narrow(levels, output_);
  }

  Image image_;
  InputLevels input_;
  OutputLevels output_;
  float ratio_;
  bool count_padding_;
};

Step AverageStep(const Node& node, const ConvGeometry& pool, const Environment& environment) {
  const Averager averager(pool, QuantizedForm::Of(node),
                          node.attributes.Int("count_include_pad") != 0);
  return environment.ParallelFor(pool.batch * pool.output_pixels() * averager.pixel_units(),
                                 10.0 + static_cast<double>(pool.taps()), averager);
}

Step PlanesStep(const Node& node, const ConvGeometry& pool, const Environment& environment) {
  const QuantizedForm form = QuantizedForm::Of(node);
  const InputLevels input(form.inputs[0]);
  const OutputLevels output(form);
  const int64_t size = pool.taps();
  const float ratio = form.inputs[0].scale / form.output.scale / static_cast<float>(size);
  const auto average = [=](const Task& task, int64_t begin, int64_t end) HWY_ATTR {
    const hn::Repartition<uint64_t, std::remove_const_t<decltype(kBytes)>> wide;
    for (int64_t plane = begin; plane < end; ++plane) {
      const uint8_t* levels = task.input<uint8_t>(0) + plane * size;
      auto sums = hn::Zero(wide);
      int64_t at = 0;
      for (; at + kVectorBytes <= size; at += kVectorBytes) {
        sums += hn::SumsOf8(hn::Xor(hn::LoadU(kBytes, levels + at), hn::Set(kBytes, input.flip)));
      }
      auto sum = static_cast<int64_t>(hn::GetLane(hn::SumOfLanes(wide, sums))) - size * input.zero;
      for (; at < size; ++at) sum += levels[at] ^ input.flip;
      const float level = std::fma(static_cast<float>(sum), ratio, static_cast<float>(output.zero));
      const float bounded = std::fmin(std::fmax(level, output.least), output.most);
      task.output<uint8_t>()[plane] = static_cast<uint8_t>(std::lrint(bounded)) ^ output.flip;
    }
  };
  return environment.ParallelFor(pool.batch * pool.input_channels,
                                 20 + 0.03 * static_cast<double>(size), average);
}

}  // namespace
}  // namespace nnmux::quantized::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace nnmux::quantized {
namespace {

HWY_EXPORT(AverageStep);
HWY_EXPORT(PlanesStep);

absl::StatusOr<Work> ResizeAveragePool(const Node& node, const Environment& environment) {
  NNMUX_ASSIGN_OR_RETURN(const ConvGeometry pool, ResolveQuantizedWindow(node));
  // The rules leave channels first only where the window is the whole plane.
  if (node.attributes.Int("channels_last") == 0) {
    return Work::Streaming(HWY_DYNAMIC_DISPATCH(PlanesStep)(node, pool, environment));
  }
  return Work::Streaming(HWY_DYNAMIC_DISPATCH(AverageStep)(node, pool, environment));
}

}  // namespace

void AddAveragePoolKernel(Registry& registry) {
  registry.Add({.op = std::string(kQuantizedAveragePool),
                .check =
                    [](const Node& node) {
                      return AveragesWholePlanes(node) ? absl::OkStatus()
                                                       : ExpectChannelsLast(node);
                    },
                .resize = ResizeAveragePool});
}

}  // namespace nnmux::quantized
#endif
