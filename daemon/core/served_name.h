#pragma once

#include <string>
#include <string_view>

#include "base/status.h"

namespace nnmux {

// The daemon keeps the names of models and ports escaped. A client may give either spelling.
inline std::string ServedName(std::string_view given) {
  // Escaping is slow, and can make four bytes of one.
  constexpr size_t kLongestEscaped = 4096;
  return given.size() <= kLongestEscaped ? Printable(given) : std::string(given);
}

}  // namespace nnmux
