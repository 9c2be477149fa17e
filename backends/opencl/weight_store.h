#pragma once

#include <map>
#include <mutex>

#include "backends/opencl/device.h"

namespace nnmux::opencl {

// Puts a model's constants on the device, once for all its plans. Each stays there while a plan
// holds it. Thread-safe.
class WeightStore {
 public:
  explicit WeightStore(const Device& device) : device_(device) {}

  // Counts what it adds against the thread's GrowthLimit.
  absl::StatusOr<std::shared_ptr<const Memory>> Get(const Weights& weights);
  // Forgets what no plan holds any more.
  void Trim();
  size_t bytes();

 private:
  struct Entry {
    Tensor source;  // Held so that no other tensor gets its address.
    std::weak_ptr<const Memory> memory;
    size_t bytes;
  };

  const Device& device_;
  std::mutex mutex_;
  // By the tensor's address and its packing.
  std::map<std::pair<const void*, std::string>, Entry> entries_;
};

}  // namespace nnmux::opencl
