#pragma once

#include <optional>
#include <string>

namespace nnmux::cli {

struct Denial {
  std::string cause;
  std::string fix;
};

// Why this process may not use `path`, or enter a folder on the way to it. `wanted` is a mask of
// R_OK, W_OK and X_OK. Nothing if it may, or if there is no such file.
std::optional<Denial> FindDenial(const std::string& path, int wanted);

}  // namespace nnmux::cli
