#pragma once

#include <string>

#include "nnmux/nnmux.hpp"

namespace nnmux::cli {

// Loads a model of one node on `device`, and runs it through shared memory. Throws an Error if that
// fails, takes too long or gives a wrong answer.
void TryRun(const Client& client, const std::string& device, nnmux_priority priority);

}  // namespace nnmux::cli
