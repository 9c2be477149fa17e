// The element-wise part of a recurrent cell.
#pragma once

#include <cstdint>

#include "graph/ops/recurrent.h"

namespace nnmux {

// Some hidden units of one sequence at one time. Each pointer is at the first of those units.
struct Units {
  int64_t count = 0;
  // From one gate to the next, in `gates` and `peepholes`.
  int64_t gate_stride = 0;
  // The gates' inputs, in ONNX's order.
  const float* gates = nullptr;
  const float* peepholes = nullptr;  // Optional.
  const float* previous = nullptr;
  // LSTM: the cell state, updated in place. GRU: with linear_before_reset, the recurrent part of
  // the hidden gate; without, where `reset` leaves the previous state times the reset gate.
  float* extra = nullptr;
  // Both receive the new hidden state.
  float* next = nullptr;
  float* output = nullptr;
};

struct GateFunctions {
  using Function = void (*)(const RecurrentOptions& options, const GateActivation* activations,
                            const Units& units);

  Function update = nullptr;
  // Only for a GRU whose reset gate comes before the hidden gate's product.
  Function reset = nullptr;
};

GateFunctions BestGateFunctions(const RecurrentOptions& options);

}  // namespace nnmux
