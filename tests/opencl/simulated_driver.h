// The controls of a library that stands in for a GPU's driver. PoCL does its computing, and it
// adds what the extensions' specifications say, with memfds standing for dma-bufs.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <vector>

namespace nnmux::testing {

struct SimulatedDriver {
  // What it claims. 0 leaves PoCL's answer.
  std::string extensions;
  uint32_t gpu_units = 0;  // Makes it a GPU with local memory.
  size_t largest_group = 0;
  uint64_t largest_buffer = 0;
  uint64_t nanoseconds_per_group = 0;  // What its events report.

  // Its faults.
  bool refuses_imports = false;
  int allocation_error = 0;
  int launch_error = 0;

  // What it has seen.
  int sources_compiled = 0;
  int allocations = 0;
  int imports = 0;
  int releases = 0;  // Of any buffer.
  int transfers = 0;
  std::vector<size_t> launches;  // The work-groups of each.
  std::vector<uint64_t> queue_priorities;
  int acquired = 0;  // Buffers acquired and not yet released.
  int broken_rules = 0;
};

// The library exports a function of this type under this name.
using SimulatedDriverFunction = SimulatedDriver*();
inline constexpr char kSimulatedDriverFunction[] = "NnmuxSimulatedDriver";

}  // namespace nnmux::testing
