#include "kernels/opencl/sources.h"

#include <utility>

namespace nnmux::opencl {

std::string_view KernelSource(std::string_view name) {
  static constexpr std::pair<std::string_view, std::string_view> kSources[] = {
#include "opencl_sources.inc"
  };
  for (const auto& [known, source] : kSources) {
    if (known == name) return source;
  }
  return {};
}

}  // namespace nnmux::opencl
