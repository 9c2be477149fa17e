#pragma once

#include <array>
#include <atomic>
#include <mutex>
#include <vector>

#include "base/aligned_bytes.h"
#include "daemon/core/session.h"
#include "exec/pool.h"

namespace nnmux {

// The clients' rings, as the pool polls them. Thread-safe.
class RingInbox final : public Inbox {
 public:
  // `spare_cores` is how many the pool leaves unused.
  explicit RingInbox(int spare_cores) : spare_cores_(spare_cores) {}

  // If the client breaks the ring's rules, `channel` is shut down, so that its owner ends the
  // session. Both must last until Remove().
  void Add(Session& session, int channel);
  // No thread is reading the session's ring once this returns.
  void Remove(const Session& session);

  void Poll(bool rung) override;
  void SetPolling(bool polling) override;

 private:
  struct Source {
    ring::Consumer* ring;
    Session* session;
    int channel;
    std::unique_ptr<std::atomic<bool>> broken;
  };

  // Polls come between all tasks, so each thread locks a mutex in a cache line of its own. A change
  // to `sources_` takes them all, and then `polling_mutex_`.
  struct alignas(kAlignment) ReaderLock {
    std::mutex mutex;
  };
  static constexpr size_t kReaderLocks = 16;

  std::vector<std::unique_lock<std::mutex>> LockAll();
  absl::Status Drain(const Source& source);

  const int spare_cores_;
  std::array<ReaderLock, kReaderLocks> reader_locks_;
  std::vector<Source> sources_;
  alignas(kAlignment) std::mutex polling_mutex_;
  bool polling_ = false;
  std::atomic<const Session*> last_sender_ = nullptr;
};

}  // namespace nnmux
