// Sizes, durations and lists of cores, as people write them.
#pragma once

#include <chrono>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace nnmux {

// "4096", "512 MiB", "1.5GB". K, M, G and T alone are powers of 1024, as they are for systemd.
std::optional<uint64_t> ParseSize(std::string_view text);
// "512 MiB", "1.5 GiB", "100 bytes".
std::string FormatSize(uint64_t bytes);

// "250ms", "10m", "1h 30m", "2 minutes", "0". At most ten years.
std::optional<std::chrono::milliseconds> ParseDuration(std::string_view text);

// "0-3,6". The result is sorted and has each core once.
std::optional<std::vector<int>> ParseCores(std::string_view text);

}  // namespace nnmux
