#pragma once

#include "base/unique_fd.h"
#include "daemon/core/session.h"

namespace nnmux {

// Serves channel::Kind::kOpenModelFile.
absl::StatusOr<UniqueFd> OpenModelFile(Session& session, Handle model, uint32_t index);

}  // namespace nnmux
