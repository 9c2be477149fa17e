#pragma once

#include "backends/ops/schedule.h"

namespace nnmux::ops {

// Its executions run the nodes in order on the caller's thread. The first takes over `instances`,
// and each later one makes its own in its first run.
std::shared_ptr<const Plan> MakePlan(Schedule schedule, Instances instances);

}  // namespace nnmux::ops
