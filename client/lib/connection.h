#pragma once

#include <sys/types.h>

#include <condition_variable>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include "client/lib/balancer.h"
#include "client/lib/session.h"

namespace nnmux::client {

// True in a child of a process that had connected. It has none of its parent's threads, and shares
// its sockets, so it must touch nothing of the library's, not even to free it.
bool IsForkedChild();

struct ReconnectPolicy {
  bool enabled = true;
  // How long one call waits for the next daemon. The default is long enough for a service manager
  // to restart it, and keeps a caller who retries at once from spinning.
  std::chrono::milliseconds patience{2000};
};

// A client's tie to whichever daemon serves an address: one session after another. It has no
// thread; the first call that needs the next session opens it. Thread-safe.
class Connection {
 public:
  // An empty address means the environment's, or the system's.
  static absl::StatusOr<std::shared_ptr<Connection>> Open(std::string address,
                                                          ReconnectPolicy policy);

  // The session for new work: the current one or, if that is over, the next.
  absl::StatusOr<std::shared_ptr<Session>> Live();

  // Calls a method of Control that takes no handle.
  template <typename Result, typename... Parameters, typename... Arguments>
  Result Call(Result (Control::*method)(Parameters...), const Arguments&... arguments) {
    NNMUX_ASSIGN_OR_RETURN(const auto session, Live());
    return session->Call(method, arguments...);
  }

  bool reconnects() const { return policy_.enabled; }
  bool is_remote() const { return balancer_ != nullptr; }
  // For a remote connection.
  Balancer& balancer() { return *balancer_; }

  // A binding keeps its slot in every session's ring.
  absl::StatusOr<uint16_t> TakeSlot();
  void ReturnSlot(uint16_t slot);

 private:
  Connection(std::string address, ReconnectPolicy policy);

  absl::Status OpenRemote();
  // Connects and sends Hello, unless `greeted_` awaits its answer.
  absl::Status Knock();
  // One attempt at a session.
  absl::StatusOr<std::shared_ptr<Session>> Greet(Clock::time_point deadline);
  // Waits for the end of the current session, and then for the next.
  absl::StatusOr<std::shared_ptr<Session>> Reconnect(Clock::time_point deadline);

  const std::string address_;
  const std::string path_;  // Absolute, as the program may change its folder.
  const ReconnectPolicy policy_;
  // These two are set for a network address.
  std::unique_ptr<const Endpoint> endpoint_;
  std::unique_ptr<Balancer> balancer_;

  std::mutex mutex_;
  std::condition_variable reconnected_;
  std::shared_ptr<Session> session_;
  absl::Status dismissal_;  // What every call gets, once the daemon has dismissed this client.
  std::vector<uint16_t> free_slots_;

  // The thread that sets this owns the fields after it, and alone may change `session_`.
  bool reconnecting_ = false;
  absl::Status loss_;  // How `session_` ended, if it has.
  // A socket whose Hello has no answer yet. Under socket activation it waits in the backlog, so it
  // is kept for the next attempt.
  UniqueFd greeted_;
  std::optional<uid_t> first_owner_;
};

}  // namespace nnmux::client
