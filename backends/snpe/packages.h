// UDO packages for the real runtime, which nnmux never opens itself.
#pragma once

#include "backends/module.h"
#include "backends/snpe/api.h"

namespace nnmux::snpe {

// Lets the DSP's loader find the packages' libraries, and still the system's. It changes the
// environment, and so comes
// before the library is opened.
void ExposePackages(std::span<const PackageFolder> packages);

// Before any network is built.
absl::Status AddPackage(const Api& api, const PackageFolder& package);

}  // namespace nnmux::snpe
