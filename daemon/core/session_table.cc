#include "daemon/core/session_table.h"

#include <algorithm>

#include "proto/remote.h"

namespace nnmux {

absl::StatusOr<std::shared_ptr<Session>> SessionTable::Open(Peer peer,
                                                            std::unique_ptr<ring::Consumer> ring) {
  NNMUX_ASSIGN_OR_RETURN(std::shared_ptr<Session> session,
                         Session::Create(std::move(peer), std::move(ring)));
  const std::lock_guard lock(mutex_);
  by_token_[session->token()] = session;
  return session;
}

void SessionTable::Close(Session& session) {
  reaper_.Drop(std::make_shared<std::vector<Held>>(session.Close()));
  const std::lock_guard lock(mutex_);
  by_token_.erase(session.token());
}

absl::StatusOr<std::shared_ptr<Session>> SessionTable::Find(const std::string& token,
                                                            const Peer& caller) const {
  const std::lock_guard lock(mutex_);
  const auto found = by_token_.find(token);
  if (found == by_token_.end() || found->second->peer().uid != caller.uid ||
      found->second->peer().tenant != caller.tenant) {
    return absl::UnauthenticatedError(
        Cat(kNoSuchSession, caller.is_remote() ? Cat("tenant ", Quoted(caller.tenant->name))
                                               : Cat("uid ", caller.uid)));
  }
  return found->second;
}

std::vector<std::shared_ptr<const Session>> SessionTable::VisibleTo(const Peer& caller) const {
  std::vector<std::shared_ptr<const Session>> sessions;
  const std::lock_guard lock(mutex_);
  for (const auto& [token, session] : by_token_) {
    if (caller.Sees(*session->peer().tenant)) sessions.push_back(session);
  }
  std::sort(sessions.begin(), sessions.end(),
            [](const auto& a, const auto& b) { return a->id() < b->id(); });
  return sessions;
}

}  // namespace nnmux
