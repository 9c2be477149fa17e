// nnmux's operators on 8-bit tensors, which every way of writing a quantised model folds into.
// An integer of such a tensor is called a level.
#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

#include "graph/builder.h"
#include "graph/ops/dense.h"

namespace nnmux {

// Conv in one or two dimensions, with the inputs of ProductInput. Attribute `channels_last` gives
// the layout of the input and the output.
inline constexpr std::string_view kQuantizedConv = "nnmux::QuantizedConv";
// [..., K] times the transpose of weights [N, K], with the inputs of ProductInput.
inline constexpr std::string_view kQuantizedMatMul = "nnmux::QuantizedMatMul";
// Attribute `op` is Add, Sub, Mul or Div, with broadcasting.
inline constexpr std::string_view kQuantizedBinary = "nnmux::QuantizedBinary";
// AveragePool in one or two dimensions, without dilation, and with `channels_last`.
inline constexpr std::string_view kQuantizedAveragePool = "nnmux::QuantizedAveragePool";
// Each byte of the input is an index into the 256 levels of attribute `table`.
inline constexpr std::string_view kQuantizedLookup = "nnmux::QuantizedLookup";

// The most products in one sum, and the most elements in a pool's window. It bounds a task's time
// and memory.
inline constexpr int64_t kMostQuantizedTerms = 1 << 16;

enum ProductInput : size_t {
  kProductLevels,
  // Constants. The last three have a value for each output channel.
  kProductWeights,
  kProductWeightScales,
  kProductWeightZeroPoints,  // int32.
  kProductBias,              // float32, in real units.
  // Optional: one element that replaces the input's zero point when the output is not levels.
  kProductZeroPoint,
  // Optional, for a float32 output, which is an Activation of sums * factors + addends + residual.
  // The first two have one element, or one for each index of the last axis.
  kProductFactors,
  kProductAddends,
  kProductResidual,
};

constexpr bool Is8Bit(ElementType type) {
  return type == ElementType::kInt8 || type == ElementType::kUint8;
}

// real = scale * (level - zero_point)
struct Quantization {
  int32_t lowest() const { return type == ElementType::kInt8 ? -128 : 0; }
  int32_t highest() const { return lowest() + 255; }
  // The nearest level. `real` must not be NaN.
  int32_t Level(float real) const;
  bool operator==(const Quantization&) const = default;

  ElementType type = ElementType::kUint8;
  float scale = 1;
  int32_t zero_point = 0;
};

// The attributes that all of these operators but the lookup have.
struct QuantizedForm {
  static QuantizedForm Of(const Node& node);
  // `attributes` and these.
  Attributes With(Attributes attributes) const;

  // For input 0, and input 1 of a binary operator.
  std::vector<Quantization> inputs;
  // A product whose output is int32 or float32 starts from its exact sums, and ignores the
  // weights' scales, the bias and these limits.
  Quantization output;
  // Output levels are raised to `least` and then lowered to `most`.
  int32_t least = 0;
  int32_t most = 0;
};

// The constant inputs of a product.
struct ProductWeights {
  Values Inputs(Builder& builder, Value* input) const;

  Value* levels = nullptr;
  // Of the output channels: 0, or 1 for a matrix that Inputs() is to transpose.
  size_t channel_axis = 0;
  std::vector<float> scales;
  std::vector<int32_t> zero_points;
  std::vector<float> bias;
};

// Whether `weights` is an 8-bit constant of a size that a product takes. Its output channels are
// on `channel_axis`.
bool SuitsQuantizedProduct(const Value& weights, size_t channel_axis);

// Whether `operand` can be input `index`, from kProductFactors on, of a product of that shape.
bool SuitsProductEpilogue(const Value& operand, size_t index, const Shape& output);

// The elements of `values`, or its one element `count` times, or zeros if it is null. Empty if it
// is not constant or has another size.
std::vector<float> ConstantPerChannel(const Value* values, int64_t count);

// Of a convolution or pool whose input shape is known.
absl::StatusOr<ConvGeometry> ResolveQuantizedWindow(const Node& node);

}  // namespace nnmux
