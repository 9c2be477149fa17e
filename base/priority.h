#pragma once

#include <array>
#include <cstddef>
#include <string_view>

#include "base/status.h"

namespace nnmux {

// The scheduling classes, most urgent first.
enum class Priority { kRealtime, kNormal, kBackground };

inline constexpr std::array kPriorities = {Priority::kRealtime, Priority::kNormal,
                                           Priority::kBackground};

// An array with an element for each class.
template <typename T>
struct PerPriority : std::array<T, kPriorities.size()> {
  T& operator[](Priority priority) { return this->data()[static_cast<size_t>(priority)]; }
  const T& operator[](Priority priority) const {
    return this->data()[static_cast<size_t>(priority)];
  }
};

inline std::string_view Name(Priority priority) {
  return PerPriority<std::string_view>{{"realtime", "normal", "background"}}[priority];
}

inline absl::StatusOr<Priority> ParsePriority(std::string_view name) {
  for (const Priority priority : kPriorities) {
    if (Name(priority) == name) return priority;
  }
  return Invalid("unknown priority ", Quoted(name), ", expected realtime, normal or background");
}

}  // namespace nnmux
