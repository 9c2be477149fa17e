// A plugin's shared libraries.
#pragma once

#include <set>
#include <string>

#include "backends/module.h"
#include "backends/vendor/library.h"

namespace nnmux::ops {

inline std::string EntryPath(const PackageFolder& package) {
  return package.folder + "/" + package.entry;
}

using Symbols = std::set<std::string, std::less<>>;

// What the library at `path` exports, read without loading it. The error says if it is no shared
// library, or which other architecture it is for.
absl::StatusOr<Symbols> ReadExports(const std::string& path);

// Loads it, after the libraries beside it that it needs. Errors are those of ReadExports(), or name
// the library or the symbol that is missing.
absl::StatusOr<vendor::Library> LoadLibrary(const std::string& path, int flags = RTLD_LOCAL);

}  // namespace nnmux::ops
