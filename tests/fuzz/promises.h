// How fuzz targets check what the product promises.
#pragma once

#include <unistd.h>

#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <filesystem>
#include <string>
#include <string_view>
#include <thread>

#include "base/status.h"

namespace nnmux::fuzz {

inline void Require(bool is_kept, std::string_view promise) {
  if (is_kept) return;
  dprintf(STDERR_FILENO, "broken promise: %s\n", std::string(promise).c_str());
  std::abort();
}

// For what other threads bring about. Only a broken promise waits the limit out.
template <typename Condition>
void RequireSoon(const Condition& is_kept, std::string_view promise) {
  const auto limit = std::chrono::steady_clock::now() + std::chrono::minutes(1);
  for (std::chrono::microseconds pause(50); !is_kept(); pause += pause / 4) {
    Require(std::chrono::steady_clock::now() < limit, promise);
    std::this_thread::sleep_for(pause);
  }
}

// Returns whether it is OK.
inline bool RequireClear(const absl::Status& status) {
  const std::string message(status.message());
  Require(status.ok() || (!message.empty() && Printable(message) == message),
          Cat("an error has a printable message: ", Printable(status.ToString())));
  return status.ok();
}

inline int64_t CountFds() {
  return std::distance(std::filesystem::directory_iterator("/proc/self/fd"), {});
}

}  // namespace nnmux::fuzz
