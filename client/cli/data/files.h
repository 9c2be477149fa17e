#pragma once

#include <string>
#include <string_view>

#include "base/status.h"

namespace nnmux::cli {

// Reads to the end, so pipes work too. Errors name the path.
absl::StatusOr<std::string> ReadFile(const std::string& path);
absl::Status WriteFile(const std::string& path, std::string_view contents);

}  // namespace nnmux::cli
