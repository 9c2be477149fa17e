#include "daemon/local/local_client.h"

#include <fcntl.h>
#include <sys/socket.h>
#include <sys/syscall.h>

#include <cstring>

#include "daemon/core/binding.h"
#include "daemon/core/client_buffers.h"
#include "daemon/core/impatience.h"
#include "daemon/local/model_files.h"
#include "shm/unix_socket.h"

namespace nnmux {
namespace {

constexpr int kSoPeerPidfd = 77;  // Linux 6.5; Debian 12's headers lack it.

// The ring, its doorbells, the channel, the process and the copy of the connection.
constexpr int kSessionFds = 6;

// An fd that becomes readable when the process that connected exits, even if a child of it keeps
// the sockets open. Invalid if the kernel cannot give one.
absl::StatusOr<UniqueFd> OpenProcess(int connection, pid_t pid) {
  int fd = -1;
  socklen_t size = sizeof fd;
  if (getsockopt(connection, SOL_SOCKET, kSoPeerPidfd, &fd, &size) == 0) return UniqueFd(fd);
  fd = static_cast<int>(syscall(SYS_pidfd_open, pid, 0));
  if (fd < 0 && (errno == ESRCH || errno == EMFILE || errno == ENFILE)) {
    return ErrnoStatus("watching the client's process");
  }
  return UniqueFd(fd);
}

absl::Status ReadHello(int connection) {
  const channel::Hello expected;
  channel::Hello hello;
  NNMUX_RETURN_IF_ERROR(channel::Receive(connection, hello, 0).status());
  if (std::memcmp(hello.magic, expected.magic, sizeof hello.magic) != 0) {
    return Invalid("the greeting is neither gRPC's nor nnmux's");
  }
  if (hello.version != expected.version) {
    return absl::FailedPreconditionError(Cat("the library speaks protocol version ", hello.version,
                                             ", but the daemon speaks ", expected.version));
  }
  return absl::OkStatus();
}

// Or a file of tmpfs, which is as quick to close.
bool IsMemfd(int fd) { return fcntl(fd, F_GET_SEALS) >= 0; }

absl::Status CheckForStrayFd(const channel::Request& request, const UniqueFd& fd) {
  if (!fd.valid() || request.kind == channel::Kind::kAddBuffer ||
      request.kind == channel::Kind::kAddFile) {
    return absl::OkStatus();
  }
  return Invalid("a request of kind ", static_cast<uint32_t>(request.kind),
                 " has an fd; expected none");
}

// `fd` is -1 for none.
absl::Status Answer(int socket, const absl::Status& status, Handle handle, int fd) {
  return channel::Send(
      socket, status.ok() ? channel::Reply{.handle = handle} : channel::Reply::Failure(status),
      std::span(&fd, fd >= 0 ? 1 : 0));
}

// For a request that allocates, or whose fd is no memfd.
absl::StatusOr<std::shared_ptr<HeldBuffer>> ObtainBuffer(
    Core& core, const Session& session, const channel::Request& request, UniqueFd fd,
    const absl::StatusOr<TenantWaiters>& waiters) {
  NNMUX_RETURN_IF_ERROR(CheckForStrayFd(request, fd));
  NNMUX_RETURN_IF_ERROR(waiters.status());
  if (request.kind == channel::Kind::kAddBuffer) {
    return ImportClientBuffer(session, std::move(fd), *waiters);
  }
  if (request.kind != channel::Kind::kAllocateBuffer) {
    return Invalid("a request of kind ", static_cast<uint32_t>(request.kind),
                   " has an fd that is not a memfd; only a buffer can be anything else");
  }
  return AllocateClientBuffer(core, session, request.handle,
                              static_cast<channel::Allocator>(request.sequence), *waiters);
}

}  // namespace

LocalClient::~LocalClient() {
  if (!session_) return;
  core_.inbox->Remove(*session_);
  core_.pool->RemoveDoorbell(session_->ring()->doorbell_fd());
  if (const int doorbell = session_->ring()->realtime_doorbell_fd(); doorbell >= 0) {
    core_.pool->RemoveDoorbell(doorbell, Priority::kRealtime);
  }
  core_.sessions.Close(*session_);
  // Cancels the client's gRPC calls, whoever else holds its end of the socket.
  shutdown(connection_.get(), SHUT_RDWR);
  if (channel_->owes_reply) shutdown(channel_->socket.get(), SHUT_RDWR);
}

void LocalClient::Refuse(int connection, const absl::Status& reason) {
  if (ReadHello(connection).ok()) {
    channel::Send(connection, channel::Reply::Failure(reason)).IgnoreError();
  }
}

absl::Status LocalClient::Greet(EventLoop& loop, int connection, const Peer& peer) {
  absl::Status status = OpenSession(loop, connection, peer);
  if (!status.ok()) channel::Send(connection, channel::Reply::Failure(status)).IgnoreError();
  return status;
}

absl::Status LocalClient::OpenSession(EventLoop& loop, int connection, const Peer& peer) {
  NNMUX_RETURN_IF_ERROR(ReadHello(connection));
  NNMUX_RETURN_IF_ERROR(charge_.Add(Resource::kFds, kSessionFds));
  NNMUX_ASSIGN_OR_RETURN(std::unique_ptr<ring::Consumer> new_ring, ring::Consumer::Create());
  NNMUX_ASSIGN_OR_RETURN(session_, core_.sessions.Open(peer, std::move(new_ring)));
  const ring::Consumer& ring = *session_->ring();

  connection_.Reset(fcntl(connection, F_DUPFD_CLOEXEC, 0));
  if (!connection_.valid()) return ErrnoStatus("copying the connection");
  NNMUX_ASSIGN_OR_RETURN(process_, OpenProcess(connection, peer.pid));
  if (process_.valid()) {
    NNMUX_ASSIGN_OR_RETURN(process_watch_, loop.OnReadable(process_.get(), on_end_));
  }
  NNMUX_ASSIGN_OR_RETURN(SocketPair pair, SocketPair::Create());
  channel_->socket = std::move(pair.ours);
  NNMUX_ASSIGN_OR_RETURN(channel_watch_,
                         loop.OnReadable(channel_->socket.get(), [this, end = on_end_] {
                           const absl::Status status = ServeRequest();
                           if (status.ok()) return;
                           SayFarewell(std::string(status.message()));
                           end();
                         }));
  NNMUX_RETURN_IF_ERROR(core_.pool->AddDoorbell(ring.doorbell_fd()));
  core_.inbox->Add(*session_, channel_->socket.get());

  channel::Reply welcome;
  welcome.SetText(session_->token());
  const int fds[channel::kWelcomeFds] = {pair.theirs.get(), ring.memory_fd(), ring.doorbell_fd()};
  return channel::Send(connection, welcome, fds);
}

absl::Status LocalClient::ServeRequest() {
  const NoLingering no_lingering;
  const int socket = channel_->socket.get();
  const bool is_out_of_turn = channel_->owes_reply;
  channel::Request request = {};
  // An fd is taken only with a request that will be served, so that none is closed here.
  const bool is_whole = recv(socket, nullptr, 0, MSG_PEEK | MSG_TRUNC) == sizeof request;
  absl::StatusOr<std::vector<UniqueFd>> fds =
      channel::Receive(socket, request, is_whole && !is_out_of_turn ? 1 : 0);
  if (absl::IsDeadlineExceeded(fds.status())) return absl::OkStatus();
  if (absl::IsResourceExhausted(fds.status())) {
    return channel::Send(socket, channel::Reply::Failure(WithContext(fds.status(), "the daemon")));
  }
  NNMUX_RETURN_IF_ERROR(fds.status());
  if (is_out_of_turn) return Invalid("a request came before the answer about a dma-buf");

  UniqueFd fd = fds->empty() ? UniqueFd() : std::move(fds->front());
  if (request.kind == channel::Kind::kAllocateBuffer || (fd.valid() && !IsMemfd(fd.get()))) {
    ServeAside(request, std::move(fd));
    return absl::OkStatus();
  }
  Handle handle = 0;
  UniqueFd result;
  const absl::Status status = Serve(request, std::move(fd), handle, result);
  return Answer(socket, status, handle, result.get());
}

absl::Status LocalClient::Serve(const channel::Request& request, UniqueFd fd, Handle& handle,
                                UniqueFd& result) {
  NNMUX_RETURN_IF_ERROR(CheckForStrayFd(request, fd));
  switch (request.kind) {
    case channel::Kind::kAddBuffer: {
      NNMUX_ASSIGN_OR_RETURN(auto held, ImportClientBuffer(*session_, std::move(fd), {}));
      NNMUX_ASSIGN_OR_RETURN(handle, session_->Add(std::move(held)));
      return absl::OkStatus();
    }
    case channel::Kind::kAddFile: {
      NNMUX_ASSIGN_OR_RETURN(handle, AddFile(std::move(fd)));
      return absl::OkStatus();
    }
    case channel::Kind::kOpenModelFile: {
      NNMUX_ASSIGN_OR_RETURN(result, OpenModelFile(*session_, request.handle, request.sequence));
      return absl::OkStatus();
    }
    case channel::Kind::kOpenNotifier: {
      NNMUX_ASSIGN_OR_RETURN(const auto binding, session_->Find<Binding>(request.handle));
      NNMUX_ASSIGN_OR_RETURN(result, binding->OpenNotifier());
      return absl::OkStatus();
    }
    case channel::Kind::kOpenRealtimeDoorbell: {
      NNMUX_ASSIGN_OR_RETURN(result, OpenRealtimeDoorbell(request.handle));
      return absl::OkStatus();
    }
    case channel::Kind::kCancel: {
      NNMUX_ASSIGN_OR_RETURN(const auto binding, session_->Find<Binding>(request.handle));
      binding->Cancel(request.sequence);
      return absl::OkStatus();
    }
    case channel::Kind::kOpenGate: {
      NNMUX_ASSIGN_OR_RETURN(const auto binding, session_->Find<Binding>(request.handle));
      NNMUX_ASSIGN_OR_RETURN(const TenantWaiters waiters, StartWaiters());
      NNMUX_ASSIGN_OR_RETURN(result, binding->OpenGate(waiters));
      return absl::OkStatus();
    }
    case channel::Kind::kAllocateBuffer:
      break;
  }
  return Invalid("unknown kind of request ", static_cast<uint32_t>(request.kind));
}

absl::StatusOr<UniqueFd> LocalClient::OpenRealtimeDoorbell(Handle handle) {
  NNMUX_ASSIGN_OR_RETURN(const auto binding, session_->Find<Binding>(handle));
  if (binding->target().priority != Priority::kRealtime)
    return Invalid("the binding is not realtime");
  ring::Consumer& ring = *session_->ring();
  if (ring.realtime_doorbell_fd() < 0) {
    NNMUX_RETURN_IF_ERROR(ring.OpenRealtimeDoorbell(
        [&](int doorbell) { return core_.pool->AddDoorbell(doorbell, Priority::kRealtime); }));
    core_.inbox->AddRealtime(*session_, channel_->socket.get());
  }
  UniqueFd copy(fcntl(ring.realtime_doorbell_fd(), F_DUPFD_CLOEXEC, 0));
  if (!copy.valid()) return ErrnoStatus("copying the doorbell");
  return copy;
}

absl::StatusOr<TenantWaiters> LocalClient::StartWaiters() {
  const Peer& peer = session_->peer();
  return core_.waiters.Of(peer.tenant->name, peer.highest_priority());
}

void LocalClient::ServeAside(const channel::Request& request, UniqueFd fd) {
  channel_->owes_reply = true;
  core_.side_threads.Post(
      session_->cpu_time(),
      [&core = core_, session = session_, channel = channel_, request,
       fd = std::make_shared<UniqueFd>(std::move(fd)), waiters = StartWaiters()] {
        const absl::StatusOr<std::shared_ptr<HeldBuffer>> held =
            ObtainBuffer(core, *session, request, std::move(*fd), waiters);
        const absl::StatusOr<Handle> handle = held.ok() ? session->Add(*held) : held.status();
        const int socket = channel->socket.get();
        channel->owes_reply = false;
        const bool allocates = request.kind == channel::Kind::kAllocateBuffer;
        const int result = handle.ok() && allocates ? (*held)->buffer->fd() : -1;
        if (!Answer(socket, handle.status(), handle.value_or(0), result).ok())
          shutdown(socket, SHUT_RDWR);
      });
}

absl::StatusOr<Handle> LocalClient::AddFile(UniqueFd fd) {
  NNMUX_ASSIGN_OR_RETURN(SealedFile file, SealedFile::Adopt(std::move(fd)));
  Charge charge = session_->NewCharge();
  NNMUX_RETURN_IF_ERROR(charge.Add(Resource::kModelFiles));
  NNMUX_RETURN_IF_ERROR(charge.Add(Resource::kModelBytes, file.size()));
  return session_->Add(std::make_shared<HeldFile>(HeldFile{std::move(charge), std::move(file)}));
}

}  // namespace nnmux
