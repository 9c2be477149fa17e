#include "backends/snpe/packages.h"

#include <algorithm>
#include <cstdlib>
#include <filesystem>

#include "base/files.h"

namespace nnmux::snpe {

namespace fs = std::filesystem;

void ExposePackages(std::span<const PackageFolder> packages) {
  // The SDK's manual requires these of whoever sets the variable, since it replaces the defaults.
  constexpr char kSystemFolders[] =
      "/system/lib/rfsa/adsp;/system/vendor/lib/rfsa/adsp;/usr/lib/rfsa/adsp;/dsp";
  // FastRPC knows the variable by both names.
  const char* const name =
      std::getenv("DSP_LIBRARY_PATH") != nullptr ? "DSP_LIBRARY_PATH" : "ADSP_LIBRARY_PATH";
  std::string folders;
  for (const PackageFolder& package : packages) folders += package.folder + ";";
  if (const char* const given = std::getenv(name)) folders += Cat(given, ";");
  if (!folders.empty()) setenv(name, Cat(folders, kSystemFolders).c_str(), /*overwrite=*/1);
}

absl::Status AddPackage(const Api& api, const PackageFolder& package) {
  // SNPE opens a package's other libraries by name alone. The loader's path is fixed when a worker
  // starts, before the package's folder exists, but it has the worker's scratch folder.
  std::error_code error;
  for (const fs::directory_entry& file : fs::directory_iterator(package.folder, error)) {
    const std::string name = file.path().filename();
    if (name == package.entry || name.find(".so") == std::string::npos) continue;
    const fs::path copy = fs::temp_directory_path(error) / name;
    const absl::StatusOr<std::string> library = ReadFile(file.path());
    if (fs::exists(copy, error)) {
      // The SDK's makefiles put the same C++ and OpenCL libraries in each package.
      if (library.ok() && library == ReadFile(copy)) continue;
      return Invalid("another package has a different ", Quoted(name));
    }
    // Not copy_file(), which sets the mode: the sandbox does not allow that.
    if (!library.ok() || !WriteFile(copy, *library).ok()) {
      return absl::InternalError(Cat("cannot copy ", Quoted(name), " to the scratch folder"));
    }
  }
  if (api.Util_AddOpPackage(Cat(package.folder, "/", package.entry).c_str()) == 0) {
    return api.LastError("Snpe_Util_AddOpPackage");
  }
  return absl::OkStatus();
}

}  // namespace nnmux::snpe
