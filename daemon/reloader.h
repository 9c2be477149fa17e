#pragma once

#include <future>

#include "daemon/config/config_file.h"
#include "daemon/local/listeners.h"
#include "daemon/remote/remote_access.h"

namespace nnmux {

// Gives the models and the monitor their settings. It can take long. A failure may leave some done.
absl::Status ConfigureCore(Core& core, const Config& config);

// Reads the configuration again and applies all of it or, if any part fails, none. It logs which,
// and tells systemd. It lives on the event loop, and does what can block on another thread.
class Reloader {
 public:
  Reloader(Core& core, Listeners& listeners, RemoteAccess& access, Flags flags, Config config)
      : core_(core),
        listeners_(listeners),
        access_(access),
        flags_(std::move(flags)),
        config_(std::move(config)) {}

  absl::Status Start(EventLoop& loop);
  // If a reload is in progress, another follows it.
  void Request();
  // Abandons the reload in progress, and ignores further requests.
  void Stop();

  const Config& config() const { return config_; }

 private:
  struct Prepared {
    Config config;
    TenantSockets sockets;
  };

  absl::StatusOr<Prepared> Prepare(const TenantSockets& current) const;
  void Finish();

  Core& core_;
  Listeners& listeners_;
  RemoteAccess& access_;
  const Flags flags_;
  Config config_;  // In force. It does not change while `pending_` is valid.
  UniqueFd prepared_;
  EventLoop::Watch prepared_watch_;
  bool requested_again_ = false;
  std::future<absl::StatusOr<Prepared>> pending_;
};

}  // namespace nnmux
