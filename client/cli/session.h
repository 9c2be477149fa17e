#pragma once

#include <vector>

#include "client/cli/commands.h"
#include "client/cli/data/array.h"
#include "nnmux/nnmux.hpp"

namespace nnmux::cli {

// The class and the deadline that the command line asks for.
CallOptions ToCallOptions(const ModelOptions& options);

Array ToArray(const TensorView& view);

// A model loaded into the daemon, with the inputs that the command line gives it.
struct Session {
  static absl::StatusOr<Session> Open(const ModelOptions& options, MissingInputs missing);

  std::vector<TensorView> InputViews() const;

  // The outputs for `inputs`. If the model refuses inputs that were made up, the error says what
  // they were and how to choose others.
  Result Infer(const CallOptions& options = {}) const;

  Client client;
  Model model;
  std::vector<Port> input_ports;
  std::vector<Port> output_ports;
  std::vector<Input> inputs;
  bool made_up = false;  // Whether any of the inputs is.
};

}  // namespace nnmux::cli
