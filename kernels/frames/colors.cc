#include "kernels/frames/colors.h"

#include <algorithm>

namespace nnmux::frames {
namespace {

// The parts of red and blue in luma.
struct LumaWeights {
  double green() const { return 1 - red - blue; }

  double red;
  double blue;
};

// In ColorMatrix's order.
constexpr LumaWeights kLuma[] = {{0.299, 0.114}, {0.2126, 0.0722}, {0.2627, 0.0593}};

ChannelMix Weighted(double first, double second, double third, double constant = 0) {
  return {{static_cast<float>(first), static_cast<float>(second), static_cast<float>(third)},
          static_cast<float>(constant)};
}

ColorMix FromYuv(const FrameConversion& conversion) {
  const double luma = conversion.full_range ? 1 : 255. / 219;
  const double chroma = conversion.full_range ? 1 : 255. / 224;
  const double black = conversion.full_range ? 0 : 16;
  const auto channel = [&](double u, double v) {
    return Weighted(luma, u * chroma, v * chroma, -black * luma - 128 * (u + v) * chroma);
  };
  if (conversion.picture.channels() == 1) return {channel(0, 0)};
  const LumaWeights& parts = kLuma[static_cast<int>(conversion.matrix)];
  const double red = 2 * (1 - parts.red);
  const double blue = 2 * (1 - parts.blue);
  return {channel(0, red),
          channel(-blue * parts.blue / parts.green(), -red * parts.red / parts.green()),
          channel(blue, 0)};
}

ColorMix FromRgb(const FrameConversion& conversion) {
  const bool to_grey = conversion.picture.channels() == 1;
  const ChannelMix first = Weighted(1, 0, 0);
  if (conversion.format == PixelFormat::kGrey) return {first, first, first};
  if (to_grey) return {Weighted(kLuma[0].red, kLuma[0].green(), kLuma[0].blue)};
  return {first, Weighted(0, 1, 0), Weighted(0, 0, 1)};
}

}  // namespace

ColorMix MixOf(const FrameConversion& conversion) {
  ColorMix mix = conversion.layout().is_yuv ? FromYuv(conversion) : FromRgb(conversion);
  const int64_t channels = conversion.picture.channels();
  if (conversion.bgr && channels >= 3) std::swap(mix[0], mix[2]);
  if (channels > kAlphaComponent) {
    if (conversion.layout().planes[0].samples.back().component == kAlphaComponent) {
      mix[kAlphaComponent].weights[kAlphaComponent] = 1;
    } else {
      mix[kAlphaComponent].constant = 255;
    }
  }
  for (size_t channel = 0; channel < mix.size(); ++channel) {
    mix[channel].gain = conversion.gain[channel];
    mix[channel].bias = conversion.bias[channel];
  }
  return mix;
}

}  // namespace nnmux::frames
