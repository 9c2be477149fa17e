#pragma once

#include <map>
#include <string>
#include <vector>

#include "base/status.h"

namespace nnmux::neuron {

// The configuration's [backends.neuron], which docs/neuron.md explains.
struct Settings {
  enum Memory { kCached, kUncached, kPrivate };

  static absl::StatusOr<Settings> Parse(const std::map<std::string, std::string>& given);

  std::string library;
  std::vector<std::string> accelerators;
  // These three are the adapter's numbers.
  int preference = 1;
  int priority = 110;
  uint32_t optimization = 0;
  std::string options;
  int boost = 100;
  bool asks_per_node = false;
  Memory pool = kCached;
  std::string dma_heap;
  bool import_dma_bufs = true;
};

}  // namespace nnmux::neuron
