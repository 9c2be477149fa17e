#include "exec/sleepers.h"

#include <sys/epoll.h>
#include <sys/eventfd.h>

#include <algorithm>

#include "base/checked.h"
#include "exec/spinner.h"

namespace nnmux {
namespace {

int Timeout(int64_t wake_at) {
  if (wake_at == kNever) return -1;
  constexpr int64_t kMillisecond = 1'000'000;
  const int64_t left =
      std::clamp<int64_t>(wake_at - SteadyNanoseconds(), 0, 3'600'000 * kMillisecond);
  return static_cast<int>(DivideRoundingUp(left, kMillisecond));
}

}  // namespace

absl::StatusOr<std::unique_ptr<Sleepers>> Sleepers::Create(int threads, Inbox* inbox) {
  std::unique_ptr<Sleepers> sleepers(new Sleepers(threads, inbox));
  sleepers->epoll_.Reset(epoll_create1(EPOLL_CLOEXEC));
  if (!sleepers->epoll_.valid()) return ErrnoStatus("epoll_create1");
  sleepers->own_doorbell_.Reset(eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK));
  if (!sleepers->own_doorbell_.valid()) return ErrnoStatus("eventfd");
  NNMUX_RETURN_IF_ERROR(sleepers->AddDoorbell(sleepers->own_doorbell_.get()));
  return sleepers;
}

int Sleepers::Sleep(const std::function<int64_t()>& until) {
  {
    const std::lock_guard lock(mutex_);
    if (++asleep_ == threads_ && inbox_ != nullptr) inbox_->SetPolling(false);
  }
  std::atomic_thread_fence(std::memory_order_seq_cst);
  const int64_t wake_at = until();
  epoll_event event{};
  // An event that is pending is taken even then, or `waking_` would stay set.
  const bool woken =
      (wake_at != 0 || waking_) && epoll_wait(epoll_.get(), &event, 1, Timeout(wake_at)) == 1;
  const bool by_pool = woken && event.data.fd == own_doorbell_.get();
  {
    const std::lock_guard lock(mutex_);
    if (asleep_-- == threads_ && inbox_ != nullptr) inbox_->SetPolling(true);
  }
  if (by_pool) waking_ = false;
  return woken && !by_pool ? event.data.fd : -1;
}

void Sleepers::WakeOne() {
  std::atomic_thread_fence(std::memory_order_seq_cst);
  if (asleep_ > 0 && !waking_ && !waking_.exchange(true)) eventfd_write(own_doorbell_.get(), 1);
}

// Edge-triggered, so that each write is one event and the counter need never be read.
absl::Status Sleepers::AddDoorbell(int fd) {
  epoll_event event{.events = EPOLLIN | EPOLLET, .data = {.fd = fd}};
  if (epoll_ctl(epoll_.get(), EPOLL_CTL_ADD, fd, &event) != 0) return ErrnoStatus("epoll_ctl");
  return absl::OkStatus();
}

void Sleepers::RemoveDoorbell(int fd) { epoll_ctl(epoll_.get(), EPOLL_CTL_DEL, fd, nullptr); }

}  // namespace nnmux
