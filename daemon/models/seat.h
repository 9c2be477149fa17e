#pragma once

#include <atomic>
#include <memory>
#include <mutex>
#include <optional>

#include "backends/backend.h"
#include "daemon/core/reaper.h"
#include "exec/inheriting_mutex.h"

namespace nnmux {

// Holds a backend's execution, which can be replaced or taken away between any two of its owner's
// runs. A run costs one atomic operation at each end, and takes a lock only after such a change.
class Seat {
 public:
  // `reaper` gets the executions that are replaced.
  explicit Seat(Reaper& reaper) : reaper_(reaper) {}

  // These three are the owner's, for one run at a time, and never block.

  // False if the seat is empty.
  bool TryStart(Request& request);
  // Holds a request that could not start. Returns true if nobody is filling the seat: the caller
  // must then see to that, and to EndFilling().
  bool Keep(Request& request);
  void End();

  // The rest is for any thread.

  // At once, or when the run in progress ends. `execution` may be null.
  void Replace(std::unique_ptr<Execution> execution);

  // The request that waits, if there is one and `wanted` accepts it. It is the caller's to start
  // again or complete.
  template <typename Predicate>
  Request* TakeWaiting(Predicate wanted) {
    const std::lock_guard lock(mutex_);
    return waiting_ != nullptr && wanted(*waiting_) ? waiting_.exchange(nullptr) : nullptr;
  }
  // Takes the request that waits, if one does.
  Request* EndFilling();

  bool has_waiting() const { return waiting_ != nullptr; }
  bool is_busy() const { return (flags_ & kRunning) != 0 || has_waiting(); }
  // Whether it has ever run a realtime request.
  bool is_realtime() const { return is_realtime_.load(std::memory_order_relaxed); }
  int64_t last_used() const { return last_used_.load(std::memory_order_relaxed); }

 private:
  static constexpr int kRunning = 1;  // `execution_` is the owner's.
  static constexpr int kChanged = 2;  // `replacement_` may be set.

  // Needs the lock, and `execution_` to be idle.
  void ApplyReplacement();

  Reaper& reaper_;
  std::atomic<int> flags_ = 0;
  std::atomic<bool> is_realtime_ = false;
  std::atomic<int64_t> last_used_ = 0;
  std::unique_ptr<Execution> execution_;

  InheritingMutex mutex_;
  std::optional<std::unique_ptr<Execution>> replacement_;
  std::atomic<Request*> waiting_ = nullptr;
  bool is_being_filled_ = false;
};

}  // namespace nnmux
