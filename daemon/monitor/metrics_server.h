#pragma once

#include <functional>
#include <memory>
#include <string>

#include "base/status.h"

namespace nnmux {

// Answers GET /metrics over HTTP until it is destroyed. Whatever its clients do, it has a fixed
// number of threads and connections, and gives each connection a fixed time.
class MetricsServer {
 public:
  // `address` is HOST:PORT. `metrics` is called on the server's threads, several at once.
  static absl::StatusOr<std::unique_ptr<MetricsServer>> Start(const std::string& address,
                                                              std::function<std::string()> metrics);
  virtual ~MetricsServer() = default;
};

}  // namespace nnmux
