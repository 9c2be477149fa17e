#pragma once

#include <optional>
#include <string>
#include <vector>

#include "daemon/monitor/delays.h"
#include "daemon/monitor/recorder.h"

namespace nnmux {

struct Recording {
  Interval window;
  bool overflowed = false;
  // In any order, and they may reach outside the window. A request may be there as unfinished too.
  std::vector<TraceEvent> events;
};

// In the JSON trace format; docs/monitoring.md describes the tracks. With a `tenant`, all the work
// of other tenants becomes one anonymous holder.
std::string Timeline(Recording recording, const std::optional<std::string>& tenant);

}  // namespace nnmux
