#pragma once

#include <string_view>

#include "absl/status/status.h"

namespace nnmux::fuzz {

// Imports, compiles and plans a model as the daemon does, and runs it on tame numbers, on edges and
// on the tame ones again. Returns the first error before the run on edges. Like a client's quota
// and deadline, it bounds the memory and time of runs, but not of the load. Aborts on an error of a
// kind that no model should cause, and on outputs that differ from the plan or between equal runs.
absl::Status LoadAndRun(std::string_view bytes);

}  // namespace nnmux::fuzz
