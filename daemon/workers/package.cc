#include "daemon/workers/package.h"

#include <filesystem>

namespace nnmux {

std::string KeyOf(const Packages& packages) {
  std::string key;
  for (const auto& package : packages) key += Cat(package->digest, " ");
  return key;
}

absl::StatusOr<std::vector<PackageFolder>> Unpack(const Packages& packages,
                                                  const std::string& scratch) {
  namespace fs = std::filesystem;
  std::vector<PackageFolder> folders;
  folders.reserve(packages.size());
  for (const auto& package : packages) {
    const fs::path folder = fs::path(scratch) / Cat("package-", folders.size());
    std::error_code error;
    fs::create_directory(folder, error);
    for (const auto& [name, file] : package->files) {
      if (!error) fs::copy_file(Cat("/proc/self/fd/", file.fd()), folder / name, error);
    }
    if (error) return absl::ErrnoToStatus(error.value(), Cat("unpacking ", Quoted(package->name)));
    folders.push_back({package->name, folder, package->entry});
  }
  return folders;
}

}  // namespace nnmux
