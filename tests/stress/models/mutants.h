// Sound models, and every model that differs from one of them by one mistake.
#pragma once

#include <string>
#include <vector>

#include "base/status.h"

namespace nnmux::testing {

// A kind of mistake, and the code that it must be refused with.
struct Family {
  std::string name;
  absl::StatusCode code = absl::StatusCode::kInvalidArgument;
  // A cycle, an overflow, a zero stride or a huge extent: it could cost time or memory without end.
  bool is_boundless = false;
};

struct Mutant {
  Family family;
  std::string mention;  // The node, tensor or field that the error must name.
  std::string bytes;
};

// The same nodes in the main graph, in a branch and in a function.
std::vector<std::string> SoundOnnxModels();
std::vector<Mutant> OnnxMutants();

std::string SoundTfliteModel();
std::vector<Mutant> TfliteMutants();

}  // namespace nnmux::testing
