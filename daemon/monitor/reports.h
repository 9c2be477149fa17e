// The JSON that the daemon gives about itself. docs/monitoring.md and docs/api.md define the
// fields.
#pragma once

#include <functional>
#include <string>

#include "daemon/core/core.h"
#include "daemon/core/inline_run.h"

namespace nnmux {

// Leaves out what `caller` may not see.
std::string StatusReport(const Core& core, const Peer& caller);

// Profiles `runs` runs of a prepared request, or a default number if that is 0.
absl::StatusOr<std::string> ExplainReport(const Core& core, InlineRun& request, uint32_t runs,
                                          const std::function<bool()>& abandoned);

}  // namespace nnmux
