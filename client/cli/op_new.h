#pragma once

#include <string>

#include "base/status.h"

namespace nnmux::cli {

// `nnmux op new`: writes a project for the native operator `name`, in a new folder of that name.
absl::Status WriteOperatorProject(const std::string& name);

}  // namespace nnmux::cli
