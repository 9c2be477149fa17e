#pragma once

#include <string>
#include <vector>

#include "client/cli/print.h"

namespace nnmux::cli {

// The lines of `nnmux top`, for a status whose rows may have an "interval". To fit, it leaves out
// the least telling columns and the least busy rows.
std::vector<std::string> LayOutTop(const Json& status, size_t width, size_t height);

}  // namespace nnmux::cli
