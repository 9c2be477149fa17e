// Small models that stand for a great deal of memory or time.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "base/status.h"

namespace nnmux::testing {

struct SwellingModel {
  std::string name;
  std::function<std::string()> bytes;
  // Of the RESOURCE_EXHAUSTED that loading it, or else running it with kWorkingMemory, ends with.
  // Empty if it loads, and leaves its work to runs.
  std::string refusal;
};

inline constexpr char kWorkingMemory[] = "512 MiB";

// Their size is plain from their shapes.
std::vector<SwellingModel> PlainlyHugeModels();
// Each step is within bounds, and only their sum is not.
std::vector<SwellingModel> CreepingModels();

}  // namespace nnmux::testing
