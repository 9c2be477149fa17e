#include "daemon/reloader.h"

#include <sys/eventfd.h>

#include "absl/cleanup/cleanup.h"
#include "daemon/log.h"
#include "daemon/service/notify.h"

namespace nnmux {
namespace {

// Keeps the settings of `running` that cannot change, and logs each that `wanted` would.
void KeepWhatNeedsARestart(const Config& running, Config& wanted) {
  const auto keep = [](const char* key, const auto& value, auto& other) {
    if (other != value)
      Log(Severity::kWarning, Cat(key, " has changed, which takes effect only after a restart"));
    other = value;
  };
  // Its default follows the socket.
  if (wanted.socket != running.socket) {
    wanted.tenants.realtime.own_user &= running.tenants.realtime.own_user;
  }
  keep("socket", running.socket, wanted.socket);
  keep("admin_socket", running.admin_socket, wanted.admin_socket);
  keep("cpu.threads", running.cpu.threads, wanted.cpu.threads);
  keep("cpu.cores", running.cpu.cores, wanted.cpu.cores);
  keep("cpu.realtime_priority", running.cpu.realtime_priority, wanted.cpu.realtime_priority);
  keep("cpu.lock_memory", running.cpu.lock_memory, wanted.cpu.lock_memory);
  const RemoteConfig& remote = running.remote;
  keep("remote.listen", remote.listen, wanted.remote.listen);
  keep("remote.http_listen", remote.http_listen, wanted.remote.http_listen);
  keep("remote.connections", remote.connections, wanted.remote.connections);
  keep("remote.message_size", remote.message_size, wanted.remote.message_size);
  keep("remote.handshake_timeout", remote.handshake_timeout, wanted.remote.handshake_timeout);
  keep("remote.request_timeout", remote.request_timeout, wanted.remote.request_timeout);
}

// A listener cannot take up or give up TLS, and the credentials in `wanted` count on what it says.
absl::Status CheckTls(const RemoteConfig& running, const RemoteConfig& wanted) {
  if (!running.enabled()) return absl::OkStatus();
  if (running.has_tls() != wanted.has_tls() ||
      running.tls.client_ca.empty() != wanted.tls.client_ca.empty()) {
    return Invalid("adding or removing remote.certificate or remote.client_ca needs a restart");
  }
  return Certificates::Check(wanted);
}

void Conclude(Severity severity, std::string_view outcome) {
  Log(severity, outcome);
  NotifyReady(outcome);
}

}  // namespace

absl::Status ConfigureCore(Core& core, const Config& config) {
  NNMUX_RETURN_IF_ERROR(core.monitor->Configure(config.metrics, core));
  core.allocators.UseHeap(config.buffers.dma_heap);
  core.workers.Configure(config.workers);
  NNMUX_RETURN_IF_ERROR(core.ops.Configure(config.ops));
  core.models.Configure(config.models);
  return core.named_models.Configure(config.models);
}

absl::Status Reloader::Start(EventLoop& loop) {
  prepared_.Reset(eventfd(0, EFD_CLOEXEC));
  if (!prepared_.valid()) return ErrnoStatus("creating an eventfd");
  NNMUX_ASSIGN_OR_RETURN(prepared_watch_, loop.OnReadable(prepared_.get(), [this] { Finish(); }));
  return absl::OkStatus();
}

void Reloader::Stop() { prepared_watch_.reset(); }

void Reloader::Request() try {
  requested_again_ = pending_.valid();
  if (requested_again_ || !prepared_watch_) return;
  NotifyReloading();
  pending_ = std::async(std::launch::async, [this, current = listeners_.tenant_sockets()] {
    const absl::Cleanup announce = [this] { eventfd_write(prepared_.get(), 1); };
    return Prepare(current);
  });
} catch (const std::system_error& error) {
  Conclude(Severity::kError,
           Cat("reload failed, and changed nothing: starting a thread: ", error.what()));
}

absl::StatusOr<Reloader::Prepared> Reloader::Prepare(const TenantSockets& current) const {
  NNMUX_ASSIGN_OR_RETURN(Config config, LoadConfig(flags_, Machine::Inspect()));
  NNMUX_RETURN_IF_ERROR(CheckTls(config_.remote, config.remote));
  NNMUX_ASSIGN_OR_RETURN(TenantSockets sockets, current.Successors(config.tenants));
  absl::Status status = ConfigureCore(core_, config);
  if (status.ok()) status = sockets.ChangeAccessFrom(current);
  if (status.ok()) return Prepared{std::move(config), std::move(sockets)};

  absl::Status undone = current.ChangeAccessFrom(sockets);
  undone.Update(ConfigureCore(core_, config_));
  if (!undone.ok()) Log(Severity::kError, Cat("while undoing a reload: ", undone.message()));
  return status;
}

void Reloader::Finish() {
  eventfd_t count = 0;
  if (eventfd_read(prepared_.get(), &count) != 0) return;
  if (absl::StatusOr<Prepared> prepared = pending_.get(); prepared.ok()) {
    KeepWhatNeedsARestart(config_, prepared->config);
    config_ = std::move(prepared->config);
    listeners_.Commit(std::move(prepared->sockets), config_.tenants);
    access_.Configure(config_);
    Conclude(Severity::kInfo,
             flags_.config ? Cat("reloaded ", Printable(*flags_.config)) : "reloaded");
  } else {
    Conclude(Severity::kError,
             Cat("reload failed, and changed nothing: ", prepared.status().message()));
  }
  if (requested_again_) Request();
}

}  // namespace nnmux
