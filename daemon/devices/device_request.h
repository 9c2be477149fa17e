#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "base/status.h"

namespace nnmux {

// What a load asks for, such as "gpu,cpu:fp16": devices in order of preference, and then options.
struct DeviceRequest {
  // Empty text, or an empty list, is "auto". `modules` are names to accept beside the documented.
  static absl::StatusOr<DeviceRequest> Parse(std::string_view text,
                                             std::span<const std::string> modules = {});

  std::vector<std::string> devices;
  bool allow_fp16 = false;
  // Every node's outputs follow the model's own.
  bool intermediates = false;
};

}  // namespace nnmux
