// How the kernels see 8-bit tensors: as unsigned levels. An int8 level becomes one when its top bit
// is flipped, which adds 128, so one kernel serves both types. Arm's dot product needs signed
// levels instead, which the opposite flip gives.
#pragma once

#include <cstdint>

#include "graph/ops/quantized_folded.h"

namespace nnmux::quantized {

constexpr uint8_t FlipOf(ElementType type) { return type == ElementType::kInt8 ? 0x80 : 0; }

struct InputLevels {
  explicit InputLevels(const Quantization& input, bool is_signed = false)
      : flip(FlipOf(input.type) ^ (is_signed ? 0x80 : 0)),
        zero(input.zero_point + flip),
        is_signed(is_signed) {}

  int32_t zero_value() const { return is_signed ? static_cast<int8_t>(zero) : zero; }

  uint8_t flip;
  uint8_t zero;  // Its bits, flipped.
  bool is_signed;
};

struct OutputLevels {
  explicit OutputLevels(const QuantizedForm& form)
      : flip(FlipOf(form.output.type)),
        zero(form.output.zero_point + flip),
        least(form.least + flip),
        most(form.most + flip),
        clamps(least != 0 || most != 255) {}

  uint8_t flip;
  uint8_t zero;
  uint8_t least;
  uint8_t most;
  bool clamps;
};

// The extent of the padded input under the first `outputs` windows.
inline int64_t Reach(const WindowAxis& axis, int64_t outputs) {
  return (outputs - 1) * axis.stride + axis.span();
}

// A channels-last image and the window that slides over it. One dimension is an image of one row.
struct Image {
  explicit Image(const ConvGeometry& geometry)
      : batch(geometry.batch),
        y(geometry.window.size() == 2 ? geometry.window[0] : WindowAxis{}),
        x(geometry.window.back()),
        channels(geometry.input_channels) {}

  int64_t row_bytes() const { return x.input * channels; }
  int64_t input_bytes() const { return batch * y.input * row_bytes(); }

  int64_t batch;
  WindowAxis y;
  WindowAxis x;
  int64_t channels;
};

// A Creator::check for operators that have `channels_last`.
inline absl::Status ExpectChannelsLast(const Node& node) {
  if (node.attributes.Int("channels_last") != 0) return absl::OkStatus();
  return Unsupported("only the channels-last form has a kernel");
}

}  // namespace nnmux::quantized
