// Element-wise operators and operators along axes, one element at a time and in doubles.
#pragma once

#include <functional>
#include <vector>

#include "graph/tensor.h"

namespace nnmux::reference {

using Doubles = std::vector<double>;

Tensor FromDoubles(ElementType type, Shape shape, const Doubles& values);

// `function` of the elements of `inputs` at each place, after broadcasting.
Tensor MapElements(const std::vector<Tensor>& inputs, ElementType result,
                   const std::function<double(const Doubles&)>& function);

// `function` of each set of elements that differ only along `axes`, which keep an extent of 1.
Tensor ReduceAlong(const Tensor& x, const Ints& axes, ElementType result,
                   const std::function<double(const Doubles&)>& function);

// Each such set, in row-major order, is replaced by `function` of it.
Tensor TransformAlong(const Tensor& x, const Ints& axes,
                      const std::function<Doubles(Doubles)>& function);

double SumOf(const Doubles& values);
Doubles SoftmaxOf(Doubles values);
// values / sqrt(mean(values^2) + epsilon), after subtracting their mean if `center`.
Doubles Standardized(Doubles values, double epsilon, bool center = true);

}  // namespace nnmux::reference
