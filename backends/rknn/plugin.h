// An RKNN custom operator's library, for Rockchip's runtime or for the module `ops`.
#pragma once

#include <memory>
#include <string>

#include "backends/rknn/abi.h"
#include "backends/vendor/library.h"

namespace nnmux::rknn {

inline constexpr char kPluginEntry[] = "get_rknn_custom_op";

struct Plugin {
  // Calls the library's entry, and checks what it returns. A kernel's file is looked for in
  // `folder`, where the library's package is, before the place that the library names.
  static absl::StatusOr<Plugin> Read(const vendor::Library& library, const std::string& folder);

  std::string name;
  abi::CustomOp op{};
  std::shared_ptr<const std::string> kernel_source;  // What `op` points to, for the GPU target.
};

}  // namespace nnmux::rknn
