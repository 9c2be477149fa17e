// Makes an ElementFunction from a function of single elements.
#pragma once

#include <limits>
#include <type_traits>
#include <utility>

#include "kernels/math/element_function.h"

namespace nnmux {

// What a loop costs for each element if the compiler vectorises it, and if it calls libm.
inline constexpr double kPlainLoopNanoseconds = 0.3;
inline constexpr double kLibraryCallNanoseconds = 20;

// A static_cast that is always defined. A float outside an integer's range, which ONNX leaves open,
// saturates, and NaN is 0; types under 32 bits wrap from int32, as they do in other runtimes.
template <typename To, typename From>
To ConvertNumber(From value) {
  if constexpr (std::is_integral_v<To> && std::is_floating_point_v<From>) {
    using Wide = std::conditional_t<sizeof(To) < sizeof(int32_t), int32_t, To>;
    using Limits = std::numeric_limits<Wide>;
    if (value >= static_cast<From>(Limits::max())) return static_cast<To>(Limits::max());
    if (value > static_cast<From>(Limits::min())) return static_cast<To>(static_cast<Wide>(value));
    return static_cast<To>(value < 0 ? Limits::min() : 0);
  } else {
    return static_cast<To>(value);
  }
}

template <typename Function, typename... Inputs, size_t... kIndex>
void RunElementLoop(const ElementBlock& block, std::index_sequence<kIndex...>) {
  const ElementParameters parameters = block.parameters;
  const auto apply = [&](Inputs... values) {
    if constexpr (std::is_invocable_v<Function, Inputs...>) {
      return Function()(values...);
    } else {
      return Function()(values..., parameters);
    }
  };
  const std::array<const void*, 3> inputs = block.inputs;
  auto* output = static_cast<decltype(apply(Inputs()...))*>(block.output);
  for (size_t at = 0, count = block.count; at < count; ++at) {
    output[at] = apply(static_cast<const Inputs*>(inputs[kIndex])[at]...);
  }
}

// `Function` is a lambda without captures that takes `Inputs`, and then optionally the
// ElementParameters. It returns the output's type.
template <typename... Inputs, typename Function>
ElementFunction ElementLoop(Function, double nanoseconds = kPlainLoopNanoseconds) {
  return {[](const ElementBlock& block) {
            RunElementLoop<Function, Inputs...>(block, std::index_sequence_for<Inputs...>());
          },
          nanoseconds};
}

}  // namespace nnmux
