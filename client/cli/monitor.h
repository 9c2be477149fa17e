// The subcommands that show what the daemon is doing. docs/monitoring.md describes them.
#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "base/status.h"

namespace nnmux::cli {

struct TopOptions {
  double interval = 1;            // In seconds.
  std::optional<uint32_t> count;  // 0 for no end.
  bool json = false;
};

struct TraceOptions {
  double seconds = 2;
  std::string file;
  bool json = false;
};

absl::Status Top(const TopOptions& options);
absl::Status Trace(const TraceOptions& options);

}  // namespace nnmux::cli
