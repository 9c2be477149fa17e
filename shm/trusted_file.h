#pragma once

#include <sys/types.h>

#include <string>

#include "base/status.h"

namespace nnmux {

// PERMISSION_DENIED, with the fix, if anyone but root, this process's user or `friend_uid` can
// write the file or folder. Links are followed.
absl::Status CheckOthersCannotWrite(const std::string& path, uid_t friend_uid = 0);

// The same, and they must not be able to put another in its place through a folder above it.
absl::Status CheckOthersCannotReplace(const std::string& path);

}  // namespace nnmux
