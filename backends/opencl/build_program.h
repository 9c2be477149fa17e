#pragma once

#include "backends/opencl/device.h"

namespace nnmux::opencl {

// Builds `source`, or loads its binary from `cache`, which may be null. An error says that it came
// while `doing` so, and has the start of the compiler's log. Can take seconds.
absl::StatusOr<Owned<cl_program>> BuildProgram(const Device& device, CompileCache* cache,
                                               std::string_view source, const std::string& options,
                                               std::string_view doing);

}  // namespace nnmux::opencl
