#include "tests/reference/math.h"

#include <algorithm>
#include <cmath>
#include <numeric>

namespace nnmux::reference {
namespace {

// The element of a tensor of `shape` that broadcasts to element `index` of `full`.
int64_t SourceOf(int64_t index, const Shape& full, const Shape& shape) {
  int64_t source = 0;
  int64_t stride = 1;
  for (size_t back = 1; back <= shape.size(); ++back) {
    const int64_t extent = shape[shape.size() - back];
    source += extent == 1 ? 0 : index % extent * stride;
    index /= full[full.size() - back];
    stride *= extent;
  }
  return source;
}

Shape Collapsed(Shape shape, const Ints& axes) {
  for (const int64_t axis : axes) shape[axis < 0 ? axis + shape.size() : axis] = 1;
  return shape;
}

std::vector<Doubles> Sets(const Tensor& x, const Shape& collapsed) {
  std::vector<Doubles> sets(ElementCount(collapsed));
  for (int64_t index = 0; index < x.count(); ++index) {
    sets[SourceOf(index, x.shape(), collapsed)].push_back(x.DoubleAt(index));
  }
  return sets;
}

}  // namespace

Tensor FromDoubles(ElementType type, Shape shape, const Doubles& values) {
  Tensor tensor = Tensor::Allocate(type, std::move(shape)).value();
  VisitNativeType(type, [&]<typename T>(T) {
    std::transform(values.begin(), values.end(), tensor.mutable_data<T>(), [](double value) {
      if constexpr (std::is_integral_v<T>) {
        return static_cast<T>(static_cast<int64_t>(value));
      } else {
        return static_cast<T>(value);
      }
    });
  });
  return tensor;
}

Tensor MapElements(const std::vector<Tensor>& inputs, ElementType result,
                   const std::function<double(const Doubles&)>& function) {
  Shape shape;
  for (const Tensor& input : inputs) shape = Broadcast(shape, input.shape()).value();
  Doubles values(ElementCount(shape));
  Doubles operands(inputs.size());
  for (int64_t index = 0; index < std::ssize(values); ++index) {
    for (size_t input = 0; input < inputs.size(); ++input) {
      operands[input] = inputs[input].DoubleAt(SourceOf(index, shape, inputs[input].shape()));
    }
    values[index] = function(operands);
  }
  return FromDoubles(result, shape, values);
}

Tensor ReduceAlong(const Tensor& x, const Ints& axes, ElementType result,
                   const std::function<double(const Doubles&)>& function) {
  const Shape collapsed = Collapsed(x.shape(), axes);
  Doubles values;
  for (const Doubles& set : Sets(x, collapsed)) values.push_back(function(set));
  return FromDoubles(result, collapsed, values);
}

Tensor TransformAlong(const Tensor& x, const Ints& axes,
                      const std::function<Doubles(Doubles)>& function) {
  if (x.count() == 0) return x;
  const Shape collapsed = Collapsed(x.shape(), axes);
  std::vector<Doubles> sets = Sets(x, collapsed);
  for (Doubles& set : sets) set = function(set);
  Doubles values(x.count());
  for (int64_t index = x.count() - 1; index >= 0; --index) {
    Doubles& set = sets[SourceOf(index, x.shape(), collapsed)];
    values[index] = set.back();
    set.pop_back();
  }
  return FromDoubles(x.type(), x.shape(), values);
}

double SumOf(const Doubles& values) { return std::accumulate(values.begin(), values.end(), 0.0); }

Doubles SoftmaxOf(Doubles values) {
  const double largest = *std::max_element(values.begin(), values.end());
  for (double& value : values) value = std::exp(value - largest);
  const double sum = SumOf(values);
  for (double& value : values) value /= sum;
  return values;
}

Doubles Standardized(Doubles values, double epsilon, bool center) {
  const auto count = static_cast<double>(values.size());
  const double mean = center ? SumOf(values) / count : 0;
  for (double& value : values) value -= mean;
  const double squares = std::inner_product(values.begin(), values.end(), values.begin(), 0.0);
  for (double& value : values) value /= std::sqrt(squares / count + epsilon);
  return values;
}

}  // namespace nnmux::reference
