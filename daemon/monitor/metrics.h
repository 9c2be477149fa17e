#pragma once

#include <string>

namespace nnmux {

class Core;
struct Peer;

// In Prometheus's text format: the whole machine's for an administrator, and otherwise those of the
// viewer's tenant. docs/monitoring.md defines them.
std::string MetricsReport(const Core& core, const Peer& viewer);

}  // namespace nnmux
