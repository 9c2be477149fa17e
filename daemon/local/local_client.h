#pragma once

#include <atomic>
#include <functional>
#include <memory>

#include "daemon/core/core.h"
#include "daemon/local/event_loop.h"
#include "shm/channel.h"

namespace nnmux {

// The daemon's end of one fd channel, and the owner of that client's session. It lives on the event
// loop. Destroying it ends the session.
class LocalClient {
 public:
  // `on_end` is called when the client has gone or broken the protocol, and must destroy this.
  // `charge` is its connection's.
  LocalClient(Core& core, Charge charge, std::function<void()> on_end)
      : core_(core), charge_(std::move(charge)), on_end_(std::move(on_end)) {}
  ~LocalClient();

  // Reads Hello from `connection`, opens the session and answers.
  absl::Status Greet(EventLoop& loop, int connection, const Peer& peer);

  // Reads Hello and answers with `reason`.
  static void Refuse(int connection, const absl::Status& reason);

  // Leaves the client a reason for the end that is about to come.
  void SayFarewell(std::string_view reason) { session_->ring()->SetFarewell(reason); }

 private:
  // Shared with a side thread that has a request to answer.
  struct Channel {
    UniqueFd socket;
    std::atomic<bool> owes_reply = false;
  };

  absl::Status OpenSession(EventLoop& loop, int connection, const Peer& peer);
  // An error is the end of the session.
  absl::Status ServeRequest();
  absl::StatusOr<UniqueFd> OpenRealtimeDoorbell(Handle handle);
  absl::StatusOr<TenantWaiters> StartWaiters();
  // Has a side thread answer a request that allocates, or whose fd is no memfd. Even closing such
  // an fd can take as long as the client likes.
  void ServeAside(const channel::Request& request, UniqueFd fd);
  absl::StatusOr<Handle> AddFile(UniqueFd fd);
  absl::Status Serve(const channel::Request& request, UniqueFd fd, Handle& handle,
                     UniqueFd& result);

  Core& core_;
  Charge charge_;
  const std::function<void()> on_end_;
  std::shared_ptr<Session> session_;
  UniqueFd connection_;  // A copy of the socket that gRPC has.
  const std::shared_ptr<Channel> channel_ = std::make_shared<Channel>();
  UniqueFd process_;
  EventLoop::Watch channel_watch_;
  EventLoop::Watch process_watch_;
};

}  // namespace nnmux
