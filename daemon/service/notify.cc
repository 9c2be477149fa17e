#include "daemon/service/notify.h"

#include <systemd/sd-daemon.h>

#include "base/status.h"
#include "exec/spinner.h"

namespace nnmux {
namespace {

// If this fails, systemd's time-outs report it.
void Notify(const std::string& state) { sd_notify(/*unset_environment=*/0, state.c_str()); }

}  // namespace

void NotifyReady(std::string_view status) { Notify(Cat("READY=1\nSTATUS=", Printable(status))); }

void NotifyReloading() { Notify(Cat("RELOADING=1\nMONOTONIC_USEC=", SteadyNanoseconds() / 1000)); }

void NotifyStopping() { Notify("STOPPING=1"); }

void NotifyAlive() { Notify("WATCHDOG=1"); }

std::chrono::microseconds WatchdogTimeout() {
  uint64_t timeout = 0;
  const bool enabled = sd_watchdog_enabled(/*unset_environment=*/0, &timeout) > 0;
  return std::chrono::microseconds(enabled ? timeout : 0);
}

}  // namespace nnmux
