// The checks of `nnmux doctor`. None of them changes anything, and none throws.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "base/status.h"
#include "nnmux/nnmux.hpp"

namespace nnmux::cli {

enum class Verdict {
  kOk,
  kNote,   // Something is missing or could be better, but models run.
  kFault,  // Something that should work does not.
};

struct Finding {
  std::string check;
  Verdict verdict;
  std::string detail;
  std::string fix = {};  // Never empty for a fault.
};

using Findings = std::vector<Finding>;

// The fix for a fault whose cause only the daemon knows.
inline constexpr char kReadTheLog[] = "read the daemon's log: journalctl -u nnmux.service";

// Prints the findings, and fails if any is a fault.
absl::Status Report(const Findings& findings, bool json);

// Finds the socket and connects, if it can.
std::optional<Client> CheckSocket(Findings& findings);
// The device nodes, as this user sees them.
void CheckDevices(Findings& findings);
// Each plugin of custom operators. Unlike the others, it throws if the daemon does not answer.
void CheckPlugins(const Client& client, Findings& findings);
// The version, a run, realtime scheduling, the allocators, the backends and the plugins.
void CheckDaemon(const Client& client, Findings& findings);

}  // namespace nnmux::cli
