#pragma once

#include <sys/types.h>

#include <string>

#include "base/status.h"
#include "base/unique_fd.h"

namespace nnmux {

// An O_PATH fd of the file or folder that was checked, whatever takes its name later.
// PERMISSION_DENIED, with the fix, if anyone but root, this process's user or `friend_uid` can
// write it, or owns the link that `path` is.
absl::StatusOr<UniqueFd> OpenTrusted(const std::string& path, uid_t friend_uid = 0);

// That check alone.
absl::Status CheckOthersCannotWrite(const std::string& path);

// The same check, and they must not be able to put another in its place through any folder or link
// on the way to it.
absl::Status CheckOthersCannotReplace(const std::string& path);

}  // namespace nnmux
