#include "tests/reference/recurrent.h"

#include <algorithm>
#include <cmath>
#include <functional>

namespace nnmux::reference {
namespace {

using Function = std::function<double(double)>;
using Vector = std::vector<double>;

std::vector<Function> Activations(const std::vector<std::string>& names,
                                  const Attributes& attributes) {
  const std::vector<float> alphas = attributes.FloatList("activation_alpha");
  const std::vector<float> betas = attributes.FloatList("activation_beta");
  auto alpha = alphas.begin();
  auto beta = betas.begin();
  std::vector<Function> functions;
  for (const std::string& name : names) {
    const bool has_beta = name == "Affine" || name == "ScaledTanh" || name == "HardSigmoid";
    const bool has_alpha =
        has_beta || name == "LeakyRelu" || name == "ThresholdedRelu" || name == "Elu";
    functions.emplace_back(
        [name, a = has_alpha ? *alpha++ : 0.0, b = has_beta ? *beta++ : 0.0](double x) {
          if (name == "Sigmoid") return 1 / (1 + std::exp(-x));
          if (name == "Tanh") return std::tanh(x);
          if (name == "Affine") return a * x + b;
          if (name == "ScaledTanh") return a * std::tanh(b * x);
          if (name == "HardSigmoid") return std::clamp(a * x + b, 0.0, 1.0);
          if (name == "ThresholdedRelu") return x >= a ? x : 0;
          if (name == "Elu") return x >= 0 ? x : a * std::expm1(x);
          if (name == "Softsign") return x / (1 + std::abs(x));
          if (name == "Softplus") return std::log1p(std::exp(x));
          return x >= 0 ? x : a * x;  // Relu and LeakyRelu.
        });
  }
  return functions;
}

// One direction of one sequence.
struct Cell {
  double At(size_t input, int64_t index) const {
    return inputs[input] ? inputs[input]->data<float>()[index] : 0;
  }
  // Input 1 (W) or 2 (R) times `values`, plus its bias, for one unit of one gate.
  double Affine(size_t input, int64_t gate, int64_t unit, const Vector& values) const {
    const int64_t row = gate * size + unit;
    double sum = At(3, (2 * direction + static_cast<int64_t>(input) - 1) * gates * size + row);
    const int64_t start = (direction * gates * size + row) * std::ssize(values);
    for (int64_t k = 0; k < std::ssize(values); ++k) sum += At(input, start + k) * values[k];
    return sum;
  }
  double Gate(int function, double sum) const {
    const double clip = attributes.Float("clip", INFINITY);
    return functions[function](std::clamp(sum, -clip, clip));
  }

  void Advance(const Vector& x) {
    const Vector previous = hidden;
    const auto sum = [&](int64_t gate, int64_t unit) {
      return Affine(1, gate, unit, x) + Affine(2, gate, unit, previous);
    };
    Vector reset_state = previous;
    for (int64_t unit = 0; unit < size && gates == 3; ++unit)
      reset_state[unit] *= Gate(0, sum(1, unit));
    for (int64_t unit = 0; unit < size; ++unit) {
      if (gates == 1) {
        hidden[unit] = Gate(0, sum(0, unit));
      } else if (gates == 3) {
        const double recurrent = attributes.Int("linear_before_reset") != 0
                                     ? Gate(0, sum(1, unit)) * Affine(2, 2, unit, previous)
                                     : Affine(2, 2, unit, reset_state);
        const double z = Gate(0, sum(0, unit));
        hidden[unit] = (1 - z) * Gate(1, Affine(1, 2, unit, x) + recurrent) + z * previous[unit];
      } else {
        const auto peeping = [&](int64_t gate) {
          return Gate(0,
                      sum(gate, unit) + At(7, (3 * direction + gate) * size + unit) * cell[unit]);
        };
        const double i = peeping(0);
        const double f = attributes.Int("input_forget") != 0 ? 1 - i : peeping(2);
        cell[unit] = f * cell[unit] + i * Gate(1, sum(3, unit));
        hidden[unit] = peeping(1) * functions[2](cell[unit]);
      }
    }
  }

  const std::vector<std::optional<Tensor>>& inputs;
  const Attributes& attributes;
  const Function* functions;
  int64_t gates;
  int64_t size;
  int64_t direction;
  Vector hidden;
  Vector cell;
};

}  // namespace

std::vector<Tensor> Recurrent(std::string_view op, const std::vector<std::optional<Tensor>>& inputs,
                              const Attributes& attributes) {
  const bool batch_first = attributes.Int("layout") == 1;
  const Shape& x_shape = inputs[0]->shape();
  const int64_t time = x_shape[batch_first ? 1 : 0];
  const int64_t batch = x_shape[batch_first ? 0 : 1];
  const int64_t directions = inputs[2]->shape()[0];
  const int64_t size = inputs[2]->shape()[2];
  const int64_t gates = op == "RNN" ? 1 : op == "GRU" ? 3 : 4;
  const int64_t per_direction = op == "RNN" ? 1 : gates - 1;

  std::vector<std::string> names = attributes.StringList("activations");
  for (int64_t index = std::ssize(names); index < directions * per_direction; ++index) {
    names.emplace_back(op != "RNN" && index % per_direction == 0 ? "Sigmoid" : "Tanh");
  }
  const std::vector<Function> functions = Activations(names, attributes);

  const auto zeros = [](Shape shape) {
    return *Tensor::Allocate(ElementType::kFloat32, std::move(shape));
  };
  const Shape state = batch_first ? Shape{batch, directions, size} : Shape{directions, batch, size};
  std::vector<Tensor> outputs = {zeros(batch_first ? Shape{batch, time, directions, size}
                                                   : Shape{time, directions, batch, size}),
                                 zeros(state), zeros(state)};
  for (int64_t d = 0; d < directions; ++d) {
    for (int64_t b = 0; b < batch; ++b) {
      const int64_t state_at = (batch_first ? b * directions + d : d * batch + b) * size;
      Cell cell{inputs, attributes, &functions[d * per_direction], gates, size, d};
      for (int64_t unit = 0; unit < size; ++unit) {
        cell.hidden.push_back(cell.At(5, state_at + unit));
        cell.cell.push_back(cell.At(6, state_at + unit));
      }
      const int64_t length = inputs[4] ? inputs[4]->data<int32_t>()[b] : time;
      const bool reverse = d == 1 || attributes.String("direction") == "reverse";
      for (int64_t step = 0; step < length; ++step) {
        const int64_t t = reverse ? length - 1 - step : step;
        const float* x =
            inputs[0]->data<float>() + (batch_first ? b * time + t : t * batch + b) * x_shape[2];
        cell.Advance({x, x + x_shape[2]});
        const int64_t row =
            batch_first ? (b * time + t) * directions + d : (t * directions + d) * batch + b;
        std::ranges::copy(cell.hidden, outputs[0].mutable_data<float>() + row * size);
        std::ranges::copy(cell.hidden, outputs[1].mutable_data<float>() + state_at);
        std::ranges::copy(cell.cell, outputs[2].mutable_data<float>() + state_at);
      }
    }
  }
  if (op != "LSTM") outputs.pop_back();
  return outputs;
}

}  // namespace nnmux::reference
