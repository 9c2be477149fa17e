#pragma once

#include <map>
#include <memory>
#include <string>
#include <vector>

#include "backends/module.h"
#include "shm/sealed_file.h"

namespace nnmux {

// One version of the code that an administrator installed under a name. The daemon never opens it.
struct Package {
  std::string name;
  std::string digest;                       // Covers all the rest.
  std::string entry;                        // The one of `files` to open first.
  std::map<std::string, SealedFile> files;  // By their names, which have no folder.
};

using Packages = std::vector<std::shared_ptr<const Package>>;

// Equal for the same packages in the same order.
std::string KeyOf(const Packages& packages);

// Writes each to a folder of its own in `scratch`, which no worker can reach yet.
absl::StatusOr<std::vector<PackageFolder>> Unpack(const Packages& packages,
                                                  const std::string& scratch);

}  // namespace nnmux
