#include "client/lib/remote.h"

namespace nnmux::client {

Remote::~Remote() {
  if (const std::shared_ptr<Session> session = session_.lock()) {
    session->Call(&Control::Release, handle_).IgnoreError();
  }
}

absl::StatusOr<Handle> Remote::In(const std::shared_ptr<Session>& session) {
  const std::lock_guard lock(mutex_);
  if (session->id() == session_id_) return handle_;
  // Another thread has moved on already.
  if (session->id() < session_id_) return session->MarkLost();
  const absl::StatusOr<Handle> handle = Create(session);
  if (!handle.ok()) return session_id_ == 0 ? handle : CannotRestore(kind_, handle.status());
  Adopt(session, *handle);
  return handle_;
}

void Remote::Adopt(const std::shared_ptr<Session>& session, Handle handle) {
  session_id_ = session->id();
  session_ = session;
  handle_ = handle;
}

absl::Status CannotRestore(std::string_view kind, const absl::Status& cause) {
  return WithContext(cause, Cat("restoring the ", kind, " after the daemon's restart"));
}

}  // namespace nnmux::client
