#pragma once

#include <mutex>
#include <vector>

#include "backends/module.h"
#include "backends/neuron/api.h"
#include "backends/neuron/settings.h"
#include "shm/allocators/allocators.h"

namespace nnmux::neuron {

// The adapter and its accelerators, which all models share.
struct Driver {
  static absl::StatusOr<std::unique_ptr<Driver>> Open(const ModuleEnvironment& environment);

  // A dma-buf for pooled tensors, or why there is none.
  absl::StatusOr<std::unique_ptr<Buffer>> AllocatePool(size_t bytes) const;

  // The reason for declining a node unless `takes_floats`.
  absl::Status NoFloats() const {
    return Unsupported(info.name, " has no fp32; add :fp16 to the devices to allow fp16");
  }

  Settings settings;
  Api api;
  std::vector<const NeuronDevice*> devices;
  DeviceInfo info;
  bool allows_fp16 = false;
  // False if the only accelerators are MDLAs, and the client has not asked for fp16.
  bool takes_floats = false;
  CompileCache* cache = nullptr;
  Allocators allocators;
  // The compiler is not thread-safe.
  mutable std::mutex compiler;
};

}  // namespace nnmux::neuron
