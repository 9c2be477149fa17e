// Whole files and folders. An error gives the cause but not the path: the caller knows what to call
// the file, and whether its name may be shown.
#pragma once

#include <array>
#include <cstdint>
#include <filesystem>
#include <string>
#include <string_view>
#include <vector>

#include "base/status.h"

namespace nnmux {

inline constexpr size_t kLargestWholeFile = size_t{4} << 30;

// Both read to the end, so pipes work too. OUT_OF_RANGE if there is more than `most_bytes`.
absl::StatusOr<std::string> ReadToEnd(int fd, size_t most_bytes);
absl::StatusOr<std::string> ReadFile(const std::string& path,
                                     size_t most_bytes = kLargestWholeFile);

// Creates the file, or replaces its contents.
absl::Status WriteFile(const std::string& path, std::string_view contents);

// It follows links.
bool IsFolder(const std::filesystem::path& path);

// In order, and without hidden entries, such as rsync's and editors' temporary files and
// Kubernetes's "..data".
absl::StatusOr<std::vector<std::filesystem::path>> ListFolder(const std::filesystem::path& folder);

// Differs for any two contents that a path has had: the device, inode, size and times.
using FileStamp = std::array<int64_t, 7>;
// Zeros if there is no such file.
FileStamp StampOf(const std::filesystem::path& path);

}  // namespace nnmux
