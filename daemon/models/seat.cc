#include "daemon/models/seat.h"

#include <utility>

#include "exec/spinner.h"

namespace nnmux {

bool Seat::TryStart(Request& request) {
  if (request.priority == Priority::kRealtime) is_realtime_.store(true, std::memory_order_relaxed);
  if ((flags_.fetch_or(kRunning) & kChanged) != 0 || execution_ == nullptr) {
    const std::lock_guard lock(mutex_);
    ApplyReplacement();
    if (execution_ == nullptr) {
      flags_ &= ~kRunning;
      return false;
    }
  }
  execution_->Start(request);
  return true;
}

bool Seat::Keep(Request& request) {
  const std::lock_guard lock(mutex_);
  waiting_ = &request;
  return !std::exchange(is_being_filled_, true);
}

void Seat::End() {
  last_used_.store(SteadyNanoseconds(), std::memory_order_relaxed);
  if ((flags_.fetch_and(~kRunning) & kChanged) == 0) return;
  const std::lock_guard lock(mutex_);
  ApplyReplacement();
}

void Seat::Replace(std::unique_ptr<Execution> execution) {
  std::optional<std::unique_ptr<Execution>> unused;  // Destroyed after the lock is released.
  const std::lock_guard lock(mutex_);
  unused = std::exchange(replacement_, std::move(execution));
  if ((flags_.fetch_or(kChanged) & kRunning) == 0) ApplyReplacement();
}

void Seat::ApplyReplacement() {
  if (!replacement_) return;
  if (execution_ != nullptr) reaper_.Drop(std::move(execution_));
  execution_ = *std::exchange(replacement_, std::nullopt);
  flags_ &= ~kChanged;
}

Request* Seat::EndFilling() {
  const std::lock_guard lock(mutex_);
  is_being_filled_ = false;
  return waiting_.exchange(nullptr);
}

}  // namespace nnmux
