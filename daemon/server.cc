#include "daemon/server.h"

#include <malloc.h>
#include <sys/resource.h>

#include <csignal>
#include <cstdio>
#include <thread>

#include "daemon/core/core.h"
#include "daemon/grpc/grpc_server.h"
#include "daemon/local/acceptor.h"

namespace nnmux {
namespace {

using namespace std::chrono_literals;

// How long work in progress may go on after SIGTERM, and then how long it has to be cancelled.
constexpr auto kLongestDrain = 5s;
constexpr auto kLongestExit = 2s;
constexpr auto kDrainCheck = 2ms;

void SetUpProcess() {
  std::signal(SIGPIPE, SIG_IGN);
  // Every buffer is an fd.
  if (rlimit files = {}; getrlimit(RLIMIT_NOFILE, &files) == 0) {
    files.rlim_cur = files.rlim_max;
    setrlimit(RLIMIT_NOFILE, &files);
  }
  // By default each of gRPC's threads gets a heap, whose top malloc_trim() cannot return and which
  // keeps up to 64 MiB once it has freed one large block.
  mallopt(M_ARENA_MAX, 1);
  mallopt(M_MMAP_THRESHOLD, 16 << 20);
  mallopt(M_TRIM_THRESHOLD, 32 << 20);
}

// A load cannot be interrupted, and nothing that the daemon holds outlives its process.
void ExitAfter(std::chrono::seconds delay) {
  std::thread([delay] {
    std::this_thread::sleep_for(delay);
    std::fputs("nnmuxd: exiting without waiting for cancelled work\n", stderr);
    _exit(0);
  }).detach();
}

absl::Status ServeUntilDrained(const Config& config, Core& core, GrpcServer& grpc) {
  NNMUX_ASSIGN_OR_RETURN(const std::unique_ptr<EventLoop> loop, EventLoop::Create());
  Acceptor acceptor(core, *loop, [&](UniqueFd connection) { grpc.Serve(std::move(connection)); });
  const auto stop = [&] { loop->Stop(); };
  const EventLoop::Watch signals[] = {loop->OnSignal(SIGTERM, stop), loop->OnSignal(SIGINT, stop)};
  NNMUX_RETURN_IF_ERROR(
      WithContext(acceptor.Listen(config.socket), Cat("cannot listen on ", Quoted(config.socket))));
  std::fprintf(stderr, "nnmuxd: listening on %s (threads: %d)\n", config.socket.c_str(),
               core.pool->threads());
  loop->Run();

  acceptor.StopListening();
  core.inbox->Poll(/*rung=*/false);  // What was sent before the signal still runs.
  core.activity.BeginDrain();
  grpc.AnnounceDrain();
  const EventLoop::Watch deadline = loop->Every(kLongestDrain, stop);
  const EventLoop::Watch check = loop->Every(kDrainCheck, [&] {
    if (core.activity.idle()) stop();
  });
  loop->Run();  // A second signal cuts it short.
  ExitAfter(kLongestExit);
  return absl::OkStatus();
}

}  // namespace

absl::Status RunServer(const Config& config) {
  SetUpProcess();
  NNMUX_ASSIGN_OR_RETURN(const std::unique_ptr<Core> core, Core::Create(config.cpu));
  core->models.Configure(config.models);
  NNMUX_RETURN_IF_ERROR(core->named_models.Configure(config.models));
  NNMUX_RETURN_IF_ERROR(core->monitor->Configure(config.metrics, *core));
  NNMUX_ASSIGN_OR_RETURN(std::unique_ptr<GrpcServer> grpc, GrpcServer::Start(*core));
  absl::Status status = ServeUntilDrained(config, *core, *grpc);
  grpc.reset();
  // Every session has ended by now, which cancelled its runs.
  while (!core->activity.idle()) std::this_thread::sleep_for(kDrainCheck);
  return status;
}

}  // namespace nnmux
