// The format of a token file, which the daemon and its clients may share.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "base/status.h"

namespace nnmux {

// One or more tokens, one a line. Blank lines, lines that begin with #, spaces around a token and a
// byte-order mark are passed over. An error names its line, and never quotes it.
absl::StatusOr<std::vector<std::string>> ParseTokens(std::string_view text, size_t shortest);

}  // namespace nnmux
