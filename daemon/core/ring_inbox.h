#pragma once

#include <array>
#include <atomic>
#include <memory>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "base/aligned_bytes.h"
#include "daemon/core/session.h"
#include "exec/inheriting_mutex.h"
#include "exec/pool.h"

namespace nnmux {

// The clients' rings, as the pool polls them. Thread-safe.
//
// Realtime threads read only the realtime queues, and normal threads only the ordinary ones. Of
// those, the few that were active lately are hot, and every poll looks at them. The clients of the
// cold ones always ring. While no thread sleeps to hear that, polls go slowly round the cold ones.
class RingInbox final : public Inbox {
 public:
  // `spare_cores` is how many the pool leaves unused.
  explicit RingInbox(int spare_cores) : spare_cores_(spare_cores) {}

  // If the client breaks the ring's rules, `channel` is shut down, so that its owner ends the
  // session. Both must last until Remove().
  void Add(Session& session, int channel);
  // The same for the realtime queue, once the session has a use for it.
  void AddRealtime(Session& session, int channel);
  // No thread is reading the session's ring once this returns.
  void Remove(const Session& session);

  void Poll(Priority thread_class, int doorbell) override;
  void SetPolling(bool polling) override;
  // Starts all that the rings hold.
  void Flush();

 private:
  // One queue of one ring.
  struct Source {
    bool HasEntries() const { return !ring->IsEmpty(queue) && !claimed; }

    ring::Consumer* const ring;
    const ring::Queue queue;
    Session* const session;
    const int channel;
    // By the one thread that is taking its entries, which keeps them in order; or for good, if the
    // queue is damaged.
    std::atomic<bool> claimed = false;
    std::atomic<bool> used_lately = false;
    std::atomic<bool> hot = false;
  };

  // Polls come between all tasks, so each thread locks a mutex in a cache line of its own. A change
  // takes them all.
  class Sources {
   public:
    InheritingMutex& ReaderLock();
    void lock();
    void unlock();

    std::vector<std::unique_ptr<Source>> all;

   private:
    struct alignas(kAlignment) Padded {
      InheritingMutex mutex;
    };
    std::array<Padded, 16> locks_;
  };

  // Looking at this many idle rings takes about 20 ns.
  static constexpr size_t kHotRings = 16;

  void PollRealtime();
  void PollOrdinary(int doorbell);
  void LookAtColdRings(int doorbell);
  void MakeHot(Source& source);
  // Takes a few entries, so that a flood in one ring holds up no other. False if it took none.
  bool TakeBatch(Source& source);
  void TakeAll(Source& source);
  absl::Status Launch(const Source& source, const ring::Submission& entry);

  const int spare_cores_;
  Sources realtime_;
  Sources ordinary_;
  absl::flat_hash_map<int, Source*> by_doorbell_;  // Of `ordinary_`.
  std::atomic<size_t> client_count_ = 0;
  // Changed with `hot_mutex_` held too, which comes after the locks of `ordinary_`.
  std::array<std::atomic<Source*>, kHotRings> hot_ = {};
  std::atomic<size_t> hot_count_ = 0;

  alignas(kAlignment) InheritingMutex hot_mutex_;
  std::atomic<bool> polling_ = false;
  size_t next_to_cool_ = 0;
  alignas(kAlignment) std::atomic<int64_t> swept_at_ = 0;
  std::atomic<size_t> next_to_sweep_ = 0;
  alignas(kAlignment) std::atomic<const Session*> last_sender_ = nullptr;
};

}  // namespace nnmux
