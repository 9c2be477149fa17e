#include "backends/ops/rknn/stand_in.h"

#include <cstdlib>
#include <filesystem>

#include "backends/vendor/library.h"
#include "base/files.h"

extern "C" const char kNnmuxRknnStandIn[];
extern "C" const size_t kNnmuxRknnStandInBytes;

namespace nnmux::ops {

absl::Status LoadRknnStandIn(const RknnServices& services) {
  // In a worker, this is in its private scratch folder.
  std::string folder = std::filesystem::temp_directory_path() / "rknn-XXXXXX";
  if (mkdtemp(folder.data()) == nullptr) return ErrnoStatus(folder);
  const std::string path = folder + "/librknnrt.so";
  const absl::Status written = WriteFile(path, {kNnmuxRknnStandIn, kNnmuxRknnStandInBytes});
  const absl::StatusOr<vendor::Library> library =
      written.ok() ? vendor::Library::Open({&path, 1}, RTLD_GLOBAL) : WithContext(written, path);
  std::filesystem::remove_all(folder);
  NNMUX_RETURN_IF_ERROR(WithContext(library.status(), "our stand-in for librknnrt.so"));
  *library->Find<const RknnServices*>(kRknnServices) = &services;
  return absl::OkStatus();
}

}  // namespace nnmux::ops
