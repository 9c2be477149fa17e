#pragma once

#include <memory>
#include <mutex>

#include "client/lib/connection.h"

namespace nnmux::client {

// Something that the daemon holds for the client, and that can be made again in a later session.
// A handle is only ever given out for a stated session, so none can reach a daemon that did not
// issue it. It keeps the connection open. Thread-safe.
class Remote {
 public:
  Remote(const Remote&) = delete;
  Remote& operator=(const Remote&) = delete;
  virtual ~Remote();

  // Its handle in `session`, where it is made first if need be.
  absl::StatusOr<Handle> In(const std::shared_ptr<Session>& session);

  // Calls a method of Control on it, in the live session.
  template <typename Result, typename... Parameters, typename... Arguments>
  Result Call(Result (Control::*method)(Handle, Parameters...), const Arguments&... arguments) {
    NNMUX_ASSIGN_OR_RETURN(const auto session, connection_->Live());
    NNMUX_ASSIGN_OR_RETURN(const Handle handle, In(session));
    return session->Call(method, handle, arguments...);
  }

  const std::shared_ptr<Connection>& connection() const { return connection_; }

 protected:
  // `kind` is a literal, for messages.
  Remote(std::shared_ptr<Connection> connection, const char* kind)
      : connection_(std::move(connection)), kind_(kind) {}

  // Takes a handle that came about otherwise than through Create(), before any other call.
  void Adopt(const std::shared_ptr<Session>& session, Handle handle);

 private:
  // Called by one thread at a time, and for ever later sessions.
  virtual absl::StatusOr<Handle> Create(const std::shared_ptr<Session>& session) = 0;

  const std::shared_ptr<Connection> connection_;
  const char* const kind_;
  std::mutex mutex_;
  uint64_t session_id_ = 0;
  std::weak_ptr<Session> session_;
  Handle handle_ = 0;
};

// A failure to make a `kind` again, as the application is told of it.
absl::Status CannotRestore(std::string_view kind, const absl::Status& cause);

}  // namespace nnmux::client
