#pragma once

#include "backends/backend.h"

namespace nnmux {

// Keeps `made` a list of changes to a model that has the effect of all so far, each key once.
inline void AddChanges(Properties& made, const Properties& more) {
  for (const auto& change : more) {
    std::erase_if(made, [&](const auto& earlier) { return earlier.first == change.first; });
    made.push_back(change);
  }
}

}  // namespace nnmux
