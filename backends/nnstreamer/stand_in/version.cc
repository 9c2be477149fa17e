#include <cstring>

#include "backends/nnstreamer/stand_in/exports.h"
#include "base/status.h"

namespace nnmux::nnstreamer {
namespace {

// The release whose behaviour this follows.
constexpr unsigned kMajor = 2;
constexpr unsigned kMinor = 6;

}  // namespace

NNS_EXPORT void nnstreamer_version_fetch(unsigned* major, unsigned* minor, unsigned* micro) {
  if (major != nullptr) *major = kMajor;
  if (minor != nullptr) *minor = kMinor;
  if (micro != nullptr) *micro = 0;
}

NNS_EXPORT char* nnstreamer_version_string() {
  return strdup(Cat("NNStreamer ", kMajor, ".", kMinor, ".0").c_str());
}

}  // namespace nnmux::nnstreamer
