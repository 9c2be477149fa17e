// Helpers for building and propagating absl::Status.
#pragma once

#include <string>
#include <string_view>
#include <type_traits>
#include <utility>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/strings/str_cat.h"

namespace nnmux {

// Debian's Abseil has a string_view of its own; nnmux uses the standard one and converts here.
template <typename T>
decltype(auto) ForAbseil(const T& piece) {
  if constexpr (std::is_same_v<T, std::string_view>) {
    return absl::string_view(piece.data(), piece.size());
  } else {
    return piece;
  }
}

// absl::StrCat that also takes std::string_view.
template <typename... Pieces>
std::string Cat(const Pieces&... pieces) {
  return absl::StrCat(ForAbseil(pieces)...);
}

// The input breaks a rule of its format or of the API.
template <typename... Pieces>
absl::Status Invalid(const Pieces&... pieces) {
  return absl::InvalidArgumentError(Cat(pieces...));
}

// The input is valid, but nnmux cannot run it.
template <typename... Pieces>
absl::Status Unsupported(const Pieces&... pieces) {
  return absl::UnimplementedError(Cat(pieces...));
}

// The input is past a documented limit.
template <typename... Pieces>
absl::Status OverLimit(const Pieces&... pieces) {
  return absl::ResourceExhaustedError(Cat(pieces...));
}

// Returns `status` with "context: " before its message. OK stays OK.
absl::Status WithContext(const absl::Status& status, std::string_view context);

// A status for the current errno, as "what: No such file or directory".
absl::Status ErrnoStatus(std::string_view what);

// Quotes a user's text for a message: control characters and invalid UTF-8 are escaped, and very
// long text is cut.
std::string Quoted(std::string_view text);

// The escaping of Quoted(), with no quotes and no cut.
std::string Printable(std::string_view text);

}  // namespace nnmux

#define NNMUX_RETURN_IF_ERROR(expression)                               \
  do {                                                                  \
    if (absl::Status nnmux_status = (expression); !nnmux_status.ok()) { \
      return nnmux_status;                                              \
    }                                                                   \
  } while (false)

#define NNMUX_JOIN_TOKENS(a, b) a##b
#define NNMUX_JOIN(a, b) NNMUX_JOIN_TOKENS(a, b)

// NNMUX_ASSIGN_OR_RETURN(const Shape shape, Broadcast(a, b));
#define NNMUX_ASSIGN_OR_RETURN(target, ...)                 \
  auto NNMUX_JOIN(nnmux_result_, __LINE__) = (__VA_ARGS__); \
  if (!NNMUX_JOIN(nnmux_result_, __LINE__).ok()) {          \
    return NNMUX_JOIN(nnmux_result_, __LINE__).status();    \
  }                                                         \
  target = *std::move(NNMUX_JOIN(nnmux_result_, __LINE__))  // NOLINT(bugprone-macro-parentheses)
