// What a worker gives up before it loads a module. docs/backends.md lists it.
#pragma once

#include <string>
#include <vector>

#include "backends/worker/protocol.h"

namespace nnmux::worker {

// For a process that has one thread. Returns the kind of sandbox that it is now in.
absl::StatusOr<std::string> EnterSandbox(const SandboxRules& rules);

// Its parts. Paths exist and are absolute. The first two fail with UNIMPLEMENTED, and change
// nothing, if the kernel does not offer the means.
struct VisibleFiles {
  std::vector<std::string> readable;
  std::vector<std::string> writable;
  std::string scratch;
};
absl::Status RestrictWithLandlock(const VisibleFiles& files);
absl::Status RestrictWithMountNamespace(const VisibleFiles& files);
absl::Status FilterSystemCalls();

// For the small files of /proc.
absl::Status WriteSetting(const char* path, std::string_view text);

}  // namespace nnmux::worker
