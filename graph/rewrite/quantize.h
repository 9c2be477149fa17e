// What the rules that fold DequantizeLinear, a float operator and QuantizeLinear share.
#pragma once

#include <optional>

#include "graph/ops/quantized_folded.h"
#include "graph/rule.h"

namespace nnmux {

// That of a QuantizeLinear or DequantizeLinear, if it has 8 bits, one constant zero point and one
// constant scale of a sane size.
std::optional<Quantization> PerTensorQuantization(const Node& conversion);

struct QuantizedValue {
  Value* levels;
  Quantization quantization;
};

// What `real` was dequantised from, if that has a PerTensorQuantization.
std::optional<QuantizedValue> FindLevels(const Value& real);

// A float operator whose result goes only to a QuantizeLinear, perhaps through Relu and Clip.
struct QuantizedResult {
  const Node* producer;
  QuantizedForm form;  // With no inputs yet.
};

std::optional<QuantizedResult> FindQuantizedResult(const Node& quantize);

// Each of these is a rule for QuantizeLinear.

// A convolution or matrix product with constant weights.
bool FoldQuantizedProduct(Builder& builder, Node& quantize);
// Element-wise operators that depend on just one 8-bit tensor.
bool FoldIntoLookup(Builder& builder, Node& quantize);

// Joins a lookup with one before it, and drops one that changes nothing.
bool SimplifyLookup(Builder& builder, Node& lookup);

}  // namespace nnmux
