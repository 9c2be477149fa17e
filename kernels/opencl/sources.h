#pragma once

#include <string_view>

namespace nnmux::opencl {

// The whole OpenCL C source of NAME.cl, whose one kernel is called NAME. Empty for an unknown name.
std::string_view KernelSource(std::string_view name);

}  // namespace nnmux::opencl
