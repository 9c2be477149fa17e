#pragma once

#include <vector>

#include "client/cli/commands.h"
#include "nnmux/nnmux.hpp"

namespace nnmux::cli {

// A model loaded into the daemon, with the inputs that the command line gives it.
struct Session {
  static absl::StatusOr<Session> Open(const ModelOptions& options, MissingInputs missing);

  std::vector<TensorView> InputViews() const;

  Client client;
  Model model;
  std::vector<Port> input_ports;
  std::vector<Port> output_ports;
  std::vector<Array> inputs;
};

}  // namespace nnmux::cli
