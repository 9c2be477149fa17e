#include "tests/reference/frame.h"

#include <algorithm>
#include <cmath>

namespace nnmux::reference {
namespace {

using enum PixelFormat;
using Pixel = std::array<double, 4>;

bool IsYuv(PixelFormat format) { return format <= kUyvy; }

// Y, U and V, or R, G and B, and then alpha.
Pixel Read(const FrameConversion& frame, const std::vector<Tensor>& inputs, int64_t x, int64_t y) {
  const auto at = [&](size_t index, int64_t row, int64_t byte) {
    const FrameConversion::Plane& plane = frame.planes[index];
    return inputs[plane.input].DoubleAt(plane.offset + row * plane.stride + byte);
  };
  const auto packed = [&](int64_t byte) { return at(0, y, byte); };
  const int64_t even = x - x % 2;
  switch (frame.format) {
    case kNv12:
      return {packed(x), at(1, y / 2, even), at(1, y / 2, even + 1), 255};
    case kNv21:
      return {packed(x), at(1, y / 2, even + 1), at(1, y / 2, even), 255};
    case kI420:
      return {packed(x), at(1, y / 2, x / 2), at(2, y / 2, x / 2), 255};
    case kYuyv:
      return {packed(2 * x), packed(2 * even + 1), packed(2 * even + 3), 255};
    case kUyvy:
      return {packed(2 * x + 1), packed(2 * even), packed(2 * even + 2), 255};
    case kRgb:
      return {packed(3 * x), packed(3 * x + 1), packed(3 * x + 2), 255};
    case kBgr:
      return {packed(3 * x + 2), packed(3 * x + 1), packed(3 * x), 255};
    case kRgba:
      return {packed(4 * x), packed(4 * x + 1), packed(4 * x + 2), packed(4 * x + 3)};
    case kBgra:
      return {packed(4 * x + 2), packed(4 * x + 1), packed(4 * x), packed(4 * x + 3)};
    default:
      return {packed(x), packed(x), packed(x), 255};
  }
}

Pixel Resized(const FrameConversion& frame, const std::vector<Tensor>& inputs, int64_t x,
              int64_t y) {
  const auto centre = [](double position, double resized, double extent) {
    return std::clamp((position + 0.5) * extent / resized - 0.5, 0., extent - 1);
  };
  const Rectangle& source = frame.source;
  const double u = centre(x, frame.target.width, source.width);
  const double v = centre(y, frame.target.height, source.height);
  Pixel sum = {};
  for (auto row = static_cast<int64_t>(v); row <= std::ceil(v); ++row) {
    for (auto column = static_cast<int64_t>(u); column <= std::ceil(u); ++column) {
      const Pixel pixel = Read(frame, inputs, source.x + column, source.y + row);
      const double weight = (1 - std::abs(u - column)) * (1 - std::abs(v - row));
      for (size_t index = 0; index < sum.size(); ++index) sum[index] += weight * pixel[index];
    }
  }
  return sum;
}

// In the output's order.
Pixel Channels(const FrameConversion& frame, Pixel pixel) {
  double grey = 0.299 * pixel[0] + 0.587 * pixel[1] + 0.114 * pixel[2];
  if (IsYuv(frame.format)) {
    const double kr = std::array{0.299, 0.2126, 0.2627}[static_cast<size_t>(frame.matrix)];
    const double kb = std::array{0.114, 0.0722, 0.0593}[static_cast<size_t>(frame.matrix)];
    grey = frame.full_range ? pixel[0] : (pixel[0] - 16) * 255 / 219;
    const double stretch = frame.full_range ? 1 : 255. / 224;
    const double red = grey + (pixel[2] - 128) * stretch * (2 - 2 * kr);
    const double blue = grey + (pixel[1] - 128) * stretch * (2 - 2 * kb);
    pixel = {red, (grey - kr * red - kb * blue) / (1 - kr - kb), blue, 255};
  }
  if (frame.bgr) std::swap(pixel[0], pixel[2]);
  if (frame.picture.channels() == 1) pixel[0] = grey;
  for (double& value : pixel) value = std::clamp(value, 0., 255.);
  return pixel;
}

}  // namespace

Tensor ConvertFrame(const FrameConversion& frame, const std::vector<Tensor>& inputs) {
  const int64_t width = frame.picture.width();
  const int64_t height = frame.picture.height();
  const int64_t channels = frame.picture.channels();
  std::vector<double> values(width * height * channels);
  for (int64_t y = 0; y < height; ++y) {
    for (int64_t x = 0; x < width; ++x) {
      const int64_t column = x - frame.target.x;
      const int64_t row = y - frame.target.y;
      Pixel pixel = {frame.pad[0], frame.pad[1], frame.pad[2], frame.pad[3]};
      if (column >= 0 && column < frame.target.width && row >= 0 && row < frame.target.height) {
        pixel = Channels(frame, Resized(frame, inputs, column, row));
      }
      for (int64_t channel = 0; channel < channels; ++channel) {
        values[frame.picture.channels_last ? (y * width + x) * channels + channel
                                           : (channel * height + y) * width + x] =
            pixel[channel] * frame.gain[channel] + frame.bias[channel];
      }
    }
  }
  return Tensor::Of(frame.picture.shape, values);
}

}  // namespace nnmux::reference
