#include "shm/tokens.h"

#include <algorithm>

#include "absl/strings/ascii.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"

namespace nnmux {
namespace {

// It has to fit in a call's 8 KiB of metadata.
constexpr size_t kLongestToken = 4096;

}  // namespace

absl::StatusOr<std::vector<std::string>> ParseTokens(std::string_view text, size_t shortest) {
  std::vector<std::string> tokens;
  int number = 0;
  for (const absl::string_view whole :
       absl::StrSplit(absl::StripPrefix(ForAbseil(text), "\xEF\xBB\xBF"), '\n')) {
    ++number;
    std::string line(absl::StripAsciiWhitespace(whole));
    // Otherwise a token that has been commented out would go on working, with its #.
    if (line.empty() || line.starts_with('#')) continue;
    if (!std::all_of(line.begin(), line.end(), absl::ascii_isgraph)) {
      return Invalid("line ", number,
                     " has a space, or a byte that is not visible ASCII (UTF-16?)");
    }
    // The REST door lets none through in a header.
    if (line.find('%') != std::string::npos) return Invalid("line ", number, " has a %");
    if (line.size() < shortest || line.size() > kLongestToken) {
      return Invalid("line ", number, " has ", line.size(), " characters, not ", shortest, " to ",
                     kLongestToken);
    }
    tokens.push_back(std::move(line));
  }
  if (tokens.empty()) return absl::NotFoundError("it has no token");
  return tokens;
}

}  // namespace nnmux
