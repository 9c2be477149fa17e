#include "backends/opencl/weight_store.h"

#include <CL/cl_half.h>

#include <algorithm>

#include "graph/growth.h"

namespace nnmux::opencl {
namespace {

absl::StatusOr<Memory> Upload(const Device& device, const Weights& weights, size_t bytes) {
  const std::vector<float> floats = weights.Elements();
  if (!device.traits.half_storage) return device.Allocate(bytes, floats.data());
  std::vector<cl_half> halves(floats.size());
  std::transform(floats.begin(), floats.end(), halves.begin(),
                 [](float value) { return cl_half_from_float(value, CL_HALF_RTE); });
  return device.Allocate(bytes, halves.data());
}

}  // namespace

absl::StatusOr<std::shared_ptr<const Memory>> WeightStore::Get(const Weights& weights) {
  std::pair<const void*, std::string> key(weights.tensor.data(),
                                          weights.packing ? BytesOf(*weights.packing) : "");
  const std::lock_guard lock(mutex_);
  if (const auto known = entries_.find(key); known != entries_.end()) {
    if (std::shared_ptr<const Memory> memory = known->second.memory.lock()) return memory;
  }
  const size_t bytes = weights.count() * device_.traits.element_bytes();
  GrowthLimit::Count(bytes);
  NNMUX_RETURN_IF_ERROR(GrowthLimit::Check());
  NNMUX_ASSIGN_OR_RETURN(Memory uploaded, Upload(device_, weights, bytes));
  auto memory = std::make_shared<const Memory>(std::move(uploaded));
  entries_.insert_or_assign(std::move(key), Entry{weights.tensor, memory, bytes});
  return memory;
}

void WeightStore::Trim() {
  const std::lock_guard lock(mutex_);
  std::erase_if(entries_, [](const auto& entry) { return entry.second.memory.expired(); });
}

size_t WeightStore::bytes() {
  const std::lock_guard lock(mutex_);
  size_t total = 0;
  for (const auto& [key, entry] : entries_) total += entry.bytes;
  return total;
}

}  // namespace nnmux::opencl
