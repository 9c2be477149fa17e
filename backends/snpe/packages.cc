#include "backends/snpe/packages.h"

#include <cstdlib>
#include <filesystem>
#include <fstream>

namespace nnmux::snpe {

namespace fs = std::filesystem;

void ExposePackages(std::span<const PackageFolder> packages) {
  if (packages.empty()) return;
  std::string folders;
  for (const PackageFolder& package : packages) folders += package.folder + ";";
  // FastRPC knows the variable by both names.
  const char* const name =
      std::getenv("DSP_LIBRARY_PATH") != nullptr ? "DSP_LIBRARY_PATH" : "ADSP_LIBRARY_PATH";
  const char* const others = std::getenv(name);
  if (others == nullptr) folders.pop_back();
  setenv(name, Cat(folders, others != nullptr ? others : "").c_str(), /*overwrite=*/1);
}

absl::Status AddPackage(const Api& api, const PackageFolder& package) {
  // SNPE opens a package's other libraries by name alone. The loader's path is fixed when a worker
  // starts, before the package's folder exists, but it has the worker's scratch folder.
  std::error_code error;
  for (const fs::directory_entry& file : fs::directory_iterator(package.folder, error)) {
    const std::string name = file.path().filename();
    if (name == package.entry || name.find(".so") == std::string::npos) continue;
    const fs::path copy = fs::temp_directory_path(error) / name;
    if (fs::exists(copy, error)) return Invalid("another package also has a ", Quoted(name));
    // Not copy_file(), which sets the mode: the sandbox does not allow that.
    if (!(std::ofstream(copy) << std::ifstream(file.path()).rdbuf() << std::flush)) {
      return absl::InternalError(Cat("cannot copy ", Quoted(name), " to the scratch folder"));
    }
  }
  if (api.Util_AddOpPackage(Cat(package.folder, "/", package.entry).c_str()) == 0) {
    return api.LastError("Snpe_Util_AddOpPackage");
  }
  return absl::OkStatus();
}

}  // namespace nnmux::snpe
