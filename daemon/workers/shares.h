// How many workers a tenant may have. Pure policy.
#pragma once

#include "base/status.h"
#include "daemon/config/config.h"

namespace nnmux {

struct WorkerCounts {
  int of_tenant = 0;
  int of_all = 0;  // Tenants, that is.
};

// For one more worker, from the most to the least.
enum class Room { kFree, kSpare, kAllTaken, kHasItsShare };

Room RoomFor(const WorkersConfig& config, WorkerCounts counts);
// RESOURCE_EXHAUSTED, with the setting.
absl::Status LackOfRoom(const WorkersConfig& config, Room room);

}  // namespace nnmux
