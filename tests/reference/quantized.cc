#include "tests/reference/quantized.h"

#include <algorithm>
#include <cmath>

namespace nnmux::reference {
namespace {

// Makes each output from `value(image, channel, taps)`, where a tap is an index into the window and
// one into the input's plane.
template <typename Function>
Tensor Slide(const Shape& input, int64_t channels, const QuantizedWindow& window, Function value) {
  Shape shape = {input[0], channels};
  for (const int i : {0, 1}) {
    const int64_t padded = input[2 + i] + window.pads[i] + window.pads[2 + i];
    const int64_t span = (window.kernel[i] - 1) * window.dilations[i] + 1;
    shape.push_back((padded - span) / window.strides[i] + 1);
  }
  std::vector<double> result(ElementCount(shape));
  const int64_t pixels = shape[2] * shape[3];
  for (int64_t pixel = 0; pixel < pixels; ++pixel) {
    std::vector<std::pair<int64_t, int64_t>> taps;
    for (int64_t tap = 0; tap < window.kernel[0] * window.kernel[1]; ++tap) {
      const int64_t y = pixel / shape[3] * window.strides[0] +
                        tap / window.kernel[1] * window.dilations[0] - window.pads[0];
      const int64_t x = pixel % shape[3] * window.strides[1] +
                        tap % window.kernel[1] * window.dilations[1] - window.pads[1];
      if (y >= 0 && y < input[2] && x >= 0 && x < input[3])
        taps.emplace_back(tap, y * input[3] + x);
    }
    for (int64_t plane = 0; plane < shape[0] * channels; ++plane) {
      result[plane * pixels + pixel] = value(plane / channels, plane % channels, taps);
    }
  }
  return Tensor::Of(shape, result);
}

}  // namespace

Tensor IntegerConv(const Tensor& input, int input_zero, const Tensor& weights,
                   const std::vector<int>& weight_zeros, const QuantizedWindow& window) {
  const Shape& in = input.shape();
  const Shape& kernel = weights.shape();
  const Ints x = input.ToInts();
  const Ints w = weights.ToInts();
  const int64_t group_outputs = kernel[0] / (in[1] / kernel[1]);
  return Slide(in, kernel[0], window, [&](int64_t image, int64_t channel, const auto& taps) {
    int64_t sum = 0;
    for (int64_t i = 0; i < kernel[1]; ++i) {
      const int64_t plane = image * in[1] + channel / group_outputs * kernel[1] + i;
      for (const auto& [tap, pixel] : taps) {
        sum += (x[plane * in[2] * in[3] + pixel] - input_zero) *
               (w[(channel * kernel[1] + i) * kernel[2] * kernel[3] + tap] - weight_zeros[channel]);
      }
    }
    return static_cast<double>(sum);
  });
}

Tensor IntegerAveragePool(const Tensor& input, int zero, const QuantizedWindow& window,
                          bool count_padding) {
  const Shape& in = input.shape();
  return Slide(in, in[1], window, [&](int64_t image, int64_t channel, const auto& taps) {
    double sum = 0;
    for (const auto& [tap, pixel] : taps) {
      sum += input.DoubleAt((image * in[1] + channel) * in[2] * in[3] + pixel) - zero;
    }
    return sum / (count_padding ? window.kernel[0] * window.kernel[1] : std::ssize(taps));
  });
}

std::string RoundingDifference(const Tensor& actual, const Tensor& unrounded, int least, int most) {
  if (actual.shape() != unrounded.shape()) {
    return Cat("shape ", ToString(actual.shape()), ", expected ", ToString(unrounded.shape()));
  }
  for (int64_t i = 0; i < actual.count(); ++i) {
    const double expected = std::clamp<double>(unrounded.DoubleAt(i), least, most);
    if (!(std::abs(actual.DoubleAt(i) - expected) < 0.505)) {
      return Cat("element ", i, " is ", actual.DoubleAt(i), ", expected ", expected);
    }
  }
  return "";
}

}  // namespace nnmux::reference
