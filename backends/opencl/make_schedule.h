#pragma once

#include "backends/opencl/tuner.h"
#include "backends/opencl/weight_store.h"

namespace nnmux::opencl {

// Lays out the memory of a rewritten graph whose shapes are all known, puts its constants on the
// device, and chooses each node's method. Can take seconds.
absl::StatusOr<Schedule> MakeSchedule(const Graph& graph, const Device& device, WeightStore& store,
                                      Tuner& tuner, std::atomic<int64_t>& tuning_nanoseconds_left);

}  // namespace nnmux::opencl
