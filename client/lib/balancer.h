#pragma once

#include <chrono>
#include <functional>
#include <memory>
#include <mutex>

#include "client/lib/control.h"

namespace nnmux::client {

// Spreads calls that need no session over all of an endpoint's nodes. Thread-safe.
class Balancer {
 public:
  // A call that a node or the network fails is made again for up to `patience`.
  Balancer(Endpoint endpoint, std::chrono::milliseconds patience)
      : endpoint_(std::move(endpoint)), patience_(patience) {}

  // `call` may be repeated, so it must change nothing in the daemon.
  absl::Status Call(const std::function<absl::Status(Control&)>& call);

 private:
  absl::StatusOr<std::shared_ptr<Control>> Current();

  const Endpoint endpoint_;
  const std::chrono::milliseconds patience_;
  std::mutex mutex_;
  std::shared_ptr<Control> control_;
};

}  // namespace nnmux::client
