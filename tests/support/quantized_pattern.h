// Writes quantised operators as models do: DequantizeLinear, a float operator and QuantizeLinear.
#pragma once

#include <gtest/gtest.h>

#include <algorithm>

#include "graph/ops/quantized_folded.h"
#include "tests/support/dice.h"
#include "tests/support/run_graph.h"

namespace nnmux::testing {

inline Value* Convert(Builder& builder, std::string_view op, Value* value, const Quantization& by) {
  return builder.Op(op, {value, builder.Scalar(ElementType::kFloat32, by.scale),
                         builder.Scalar(by.type, by.zero_point)});
}
inline Value* Dequantize(Builder& builder, Value* levels, const Quantization& by) {
  return Convert(builder, "DequantizeLinear", levels, by);
}
inline Value* Quantize(Builder& builder, Value* real, const Quantization& by) {
  return Convert(builder, "QuantizeLinear", real, by);
}

// Of either type, with a zero point that is often at an end of the range.
inline Quantization RandomQuantization(Dice& dice) {
  Quantization result{dice.Pick({ElementType::kInt8, ElementType::kUint8}),
                      static_cast<float>(dice.Between(10, 100)) / 1000};
  result.zero_point = result.lowest() + dice.Pick<int64_t>({0, 255, 128, dice.Between(0, 255)});
  return result;
}

// Now and then all at one end of the range, where saturating sums would show.
inline Tensor RandomLevels(Dice& dice, const Quantization& of, Shape shape) {
  const int extreme = dice.Pick({of.lowest(), of.highest()});
  if (dice.OneIn(8)) return RandomTensor(dice.engine, of.type, std::move(shape), extreme, extreme);
  return RandomTensor(dice.engine, of.type, std::move(shape), of.lowest(), of.highest());
}

struct QuantizedRun {
  bool Ran(std::string_view op) const {
    return std::ranges::any_of(steps, [&](const StepReport& step) { return step.op == op; });
  }
  bool StayedQuantized() const { return !Ran("QuantizeLinear") && !Ran("DequantizeLinear"); }

  Tensor output;
  std::vector<StepReport> steps;
};

inline QuantizedRun RunPattern(const std::function<Value*(Builder&, const Values&)>& build,
                               const Tensors& inputs) {
  std::vector<StepReport> steps;
  const absl::StatusOr<Tensors> outputs =
      RunBuilt([&](Builder& builder, const Values& in) { return Values{build(builder, in)}; },
               inputs, {.profile = &steps});
  EXPECT_TRUE(outputs.ok()) << outputs.status();
  return {outputs.ok() ? outputs->front() : Tensor::Scalar(0.0F), steps};
}

}  // namespace nnmux::testing
