// Gives each of a model's inputs its value, as the command line asks.
#pragma once

#include <string>
#include <vector>

#include "client/cli/data/input.h"
#include "client/cli/data/picture.h"
#include "client/cli/data/port.h"

namespace nnmux::cli {

// The arguments of the options named alongside.
struct InputOptions {
  std::vector<std::string> files;       // --input [NAME=]FILE
  std::vector<std::string> fills;       // --fill NAME=NUMBER
  std::vector<std::string> shapes;      // --shape [NAME=]1x3x224x224
  std::vector<std::string> dimensions;  // --dim NAME=EXTENT
  PictureOptions picture;
};

enum class MissingInputs { kRefuse, kMakeUp };

// One for each port, in order. Whether a .npy file suits its port is left to the daemon.
absl::StatusOr<std::vector<Input>> GatherInputs(std::vector<Port> ports,
                                                const InputOptions& options, MissingInputs missing);

}  // namespace nnmux::cli
