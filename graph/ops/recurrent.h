// RNN, GRU and LSTM.
#pragma once

#include <limits>
#include <vector>

#include "graph/operator.h"

namespace nnmux {

enum class RecurrentCell { kRnn, kGru, kLstm };

// The positions of the operators' inputs and outputs.
struct RecurrentInput {
  enum : size_t { kX, kW, kR, kBias, kLengths, kHidden, kCell, kPeepholes };
};
struct RecurrentOutput {
  enum : size_t { kSequence, kHidden, kCell };
};

struct GateActivation {
  enum class Kind {
    kSigmoid,
    kTanh,
    kRelu,
    kSoftsign,
    kSoftplus,
    kLeakyRelu,
    kThresholdedRelu,
    kElu,
    kAffine,
    kScaledTanh,
    kHardSigmoid,
  };

  Kind kind = Kind::kSigmoid;
  float alpha = 0;
  float beta = 0;
};

// A node's attributes.
struct RecurrentOptions {
  struct Direction {
    bool reverse = false;
    // The specification's f, g and h, as many as the cell has.
    std::vector<GateActivation> activations;
  };

  RecurrentCell cell = RecurrentCell::kRnn;
  int64_t gates = 1;
  std::vector<Direction> directions;
  bool batch_first = false;
  // Bounds each gate's input.
  float clip = std::numeric_limits<float>::infinity();
  bool input_forget = false;
  bool linear_before_reset = false;
};

absl::StatusOr<RecurrentOptions> ReadRecurrentOptions(const Node& node);

}  // namespace nnmux
