#include "daemon/server.h"

#include <csignal>
#include <optional>
#include <thread>

#include "daemon/core/core.h"
#include "daemon/grpc/grpc_server.h"
#include "daemon/local/admin_socket.h"
#include "daemon/local/listeners.h"
#include "daemon/log.h"
#include "daemon/oip/grpc_service.h"
#include "daemon/oip/rest/http_server.h"
#include "daemon/process.h"
#include "daemon/reloader.h"
#include "daemon/remote/tcp_listener.h"
#include "daemon/service/activation.h"
#include "daemon/service/notify.h"
#include "daemon/service/watchdog.h"
#include "shm/addresses.h"

namespace nnmux {
namespace {

using namespace std::chrono_literals;

// How long work in progress may go on after SIGTERM, and then how long it has to be cancelled.
constexpr auto kLongestDrain = 5s;
constexpr auto kLongestExit = 2s;
constexpr auto kDrainCheck = 2ms;

// A load cannot be interrupted, and nothing that the daemon holds outlives its process.
void ExitAfter(std::chrono::seconds delay) {
  std::thread([delay] {
    std::this_thread::sleep_for(delay);
    Log(Severity::kWarning, "exiting without waiting for cancelled work");
    _exit(0);
  }).detach();
}

absl::Status CannotListen(const std::string& path, const absl::Status& status) {
  return WithContext(status, Cat("cannot listen on ", Quoted(path)));
}

// Clients are served even if there is nowhere to put a socket that nobody asked for.
absl::Status ListenForAdministrator(const Config& config, std::shared_ptr<SocketFile> activated,
                                    Listeners& listeners) {
  absl::StatusOr<std::shared_ptr<SocketFile>> socket = std::move(activated);
  if (*socket == nullptr) socket = CreateAdminSocket(config);
  if (!socket.ok()) {
    if (!config.admin_socket.empty()) return CannotListen(config.admin_socket, socket.status());
    if (absl::IsAlreadyExists(socket.status())) return CannotListen(config.socket, socket.status());
    Log(Severity::kWarning,
        Cat("there is no administration socket (use --admin-socket): ", socket.status().message()));
    return absl::OkStatus();
  }
  const std::string& path = (*socket)->path();
  Log(Severity::kInfo, Cat("administration socket: ", Printable(path)));
  bool exposed = IsInFolderOf(config.socket, path);
  for (const auto& [name, tenant] : config.tenants.sockets)
    exposed |= !tenant.path.empty() && IsInFolderOf(tenant.path, path);
  if (exposed) {
    Log(Severity::kWarning,
        "that is in a client socket's folder, so give containers no more than the socket");
  }
  listeners.Add(*socket, {kAdministrator});
  return absl::OkStatus();
}

// The clients' socket comes last, since scripts take it to mean that the daemon is ready.
absl::Status Listen(const Config& config, ActivatedSockets activated, Listeners& listeners) {
  NNMUX_RETURN_IF_ERROR(ListenForAdministrator(config, std::move(activated.admin), listeners));
  NNMUX_ASSIGN_OR_RETURN(TenantSockets tenants, TenantSockets().Successors(config.tenants));
  absl::StatusOr<std::shared_ptr<SocketFile>> socket = std::move(activated.clients);
  if (*socket == nullptr) socket = SocketFile::Create(config.socket, {});
  if (!socket.ok()) return CannotListen(config.socket, socket.status());
  listeners.Add(*std::move(socket), {});
  listeners.Commit(std::move(tenants), config.tenants);
  return absl::OkStatus();
}

absl::StatusOr<std::unique_ptr<TcpListener>> ListenForRemoteGrpc(const RemoteConfig& config,
                                                                 EventLoop& loop,
                                                                 GrpcServer& grpc) {
  if (config.listen.empty()) return nullptr;
  NNMUX_ASSIGN_OR_RETURN(UniqueFd socket, ListenOnTcp(config.listen, "gRPC", config));
  return std::make_unique<TcpListener>(
      loop, std::move(socket), grpc.remote_connections(),
      [&](UniqueFd connection) { grpc.ServeRemote(std::move(connection)); });
}

absl::StatusOr<std::unique_ptr<TcpListener>> ListenForRest(const RemoteConfig& config,
                                                           EventLoop& loop, oip::HttpServer& http) {
  if (config.http_listen.empty()) return nullptr;
  NNMUX_ASSIGN_OR_RETURN(UniqueFd socket, ListenOnTcp(config.http_listen, "REST", config));
  return std::make_unique<TcpListener>(
      loop, std::move(socket), http.connections(),
      [&](UniqueFd connection) { http.Serve(std::move(connection)); });
}

absl::Status ServeUntilDrained(const Flags& flags, const Config& config, ActivatedSockets activated,
                               Core& core, RemoteAccess& access, GrpcServer& grpc,
                               oip::HttpServer& http) {
  NNMUX_ASSIGN_OR_RETURN(const std::unique_ptr<EventLoop> loop, EventLoop::Create());
  Listeners listeners(core, *loop, [&](UniqueFd connection) { grpc.Serve(std::move(connection)); });
  Reloader reloader(core, listeners, access, flags, config);
  NNMUX_RETURN_IF_ERROR(reloader.Start(*loop));
  const auto stop = [&] { loop->Stop(); };
  const EventLoop::Watch signals[] = {loop->OnSignal(SIGTERM, stop), loop->OnSignal(SIGINT, stop),
                                      loop->OnSignal(SIGHUP, [&] { reloader.Request(); })};
  NNMUX_ASSIGN_OR_RETURN(const auto tcp, ListenForRemoteGrpc(config.remote, *loop, grpc));
  NNMUX_ASSIGN_OR_RETURN(const auto rest, ListenForRest(config.remote, *loop, http));
  NNMUX_RETURN_IF_ERROR(Listen(config, std::move(activated), listeners));
  std::optional<Watchdog> watchdog;
  if (const auto timeout = WatchdogTimeout(); timeout > 0s) {
    watchdog.emplace(*loop, *core.pool, timeout, NotifyAlive);
  }
  const std::string ready =
      Cat("listening on ", config.socket, " (threads: ", core.pool->threads(), ")");
  Log(Severity::kInfo, ready);
  NotifyReady(ready);
  loop->Run();

  NotifyStopping();
  reloader.Stop();
  if (const auto delay = reloader.config().remote.drain_delay;
      config.remote.enabled() && delay > 0s) {
    // Load balancers need time to notice, and until then they send work.
    access.AnnounceDrain();
    grpc.UpdateHealth();
    const EventLoop::Watch noticed = loop->Every(delay, stop);
    loop->Run();  // A second signal cuts it short.
  }
  if (tcp) tcp->StopListening();
  if (rest) rest->StopListening();
  listeners.StopListening();
  core.inbox->Flush();  // What was sent before the signal still runs.
  core.activity.BeginDrain();
  access.AnnounceDrain();
  grpc.UpdateHealth();
  const EventLoop::Watch deadline = loop->Every(kLongestDrain, stop);
  const EventLoop::Watch check = loop->Every(kDrainCheck, [&] {
    if (core.activity.idle()) stop();
  });
  loop->Run();  // A second signal cuts it short.
  ExitAfter(kLongestExit);
  return absl::OkStatus();
}

}  // namespace

absl::Status RunServer(Flags flags) {
  NNMUX_ASSIGN_OR_RETURN(ActivatedSockets activated, ActivatedSockets::Take());
  if (activated.clients != nullptr) flags.socket = activated.clients->path();
  if (activated.admin != nullptr) flags.admin_socket = activated.admin->path();
  const Machine machine = Machine::Inspect();
  NNMUX_ASSIGN_OR_RETURN(const Config config, LoadConfig(flags, machine));
  NNMUX_RETURN_IF_ERROR(Certificates::Check(config.remote));
  SetUpProcess(config.cpu);
  NNMUX_ASSIGN_OR_RETURN(const std::unique_ptr<Core> core, Core::Create(config.cpu));
  if (const absl::Status& fifo = core->pool->fifo_status(); !fifo.ok()) {
    Log(Severity::kWarning,
        Cat("other processes can delay realtime work: ", fifo.message(),
            " (give it CAP_SYS_NICE or LimitRTPRIO, or set cpu.realtime_priority = 0)"));
  }
  NNMUX_RETURN_IF_ERROR(ConfigureCore(*core, config));
  RemoteAccess access(core->tenants);
  access.Configure(config);
  oip::Protocol protocol(*core, access);
  const auto more = [&](Entrance& entrance) { return oip::GrpcServices(entrance, protocol); };
  NNMUX_ASSIGN_OR_RETURN(std::unique_ptr<GrpcServer> grpc,
                         GrpcServer::Start(*core, access, config.remote, machine.memory, more));
  std::optional<oip::HttpServer> http(std::in_place, protocol, config.remote);
  absl::Status status =
      ServeUntilDrained(flags, config, std::move(activated), *core, access, *grpc, *http);
  http.reset();
  grpc.reset();
  // Every session has ended by now, which cancelled its runs.
  while (!core->activity.idle()) std::this_thread::sleep_for(kDrainCheck);
  return status;
}

}  // namespace nnmux
