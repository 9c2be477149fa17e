#pragma once

#include <memory>
#include <mutex>
#include <string>
#include <vector>

#include "daemon/core/reaper.h"
#include "daemon/core/session.h"

namespace nnmux {

// The open sessions. Thread-safe, and nothing here takes long.
class SessionTable {
 public:
  explicit SessionTable(Reaper& reaper) : reaper_(reaper) {}

  absl::StatusOr<std::shared_ptr<Session>> Open(Peer peer,
                                                std::unique_ptr<ring::Consumer> ring = nullptr);
  // Cancels its runs and frees what it holds.
  void Close(Session& session);

  // A token works only for the user that it was given to.
  absl::StatusOr<std::shared_ptr<Session>> Find(const std::string& token, const Peer& caller) const;
  // Oldest first.
  std::vector<std::shared_ptr<const Session>> VisibleTo(const Peer& caller) const;

 private:
  Reaper& reaper_;
  mutable std::mutex mutex_;
  absl::flat_hash_map<std::string, std::shared_ptr<Session>> by_token_;
};

}  // namespace nnmux
