// Tells systemd how the daemon is. Without systemd, these do nothing.
#pragma once

#include <chrono>
#include <string_view>

namespace nnmux {

// After a start or a reload. `systemctl status` shows `status`.
void NotifyReady(std::string_view status);
void NotifyReloading();
void NotifyStopping();
void NotifyAlive();

// How long systemd waits for NotifyAlive() before it kills the daemon, or 0 for ever.
std::chrono::microseconds WatchdogTimeout();

}  // namespace nnmux
