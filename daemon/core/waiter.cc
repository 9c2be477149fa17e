#include "daemon/core/waiter.h"

#include <pthread.h>
#include <sys/eventfd.h>

#include <algorithm>

#include "daemon/core/impatience.h"
#include "exec/spinner.h"
#include "exec/thread_priority.h"

namespace nnmux {
namespace {

timespec ToTimespec(int64_t nanoseconds) {
  constexpr int64_t kSecond = 1'000'000'000;
  return {nanoseconds / kSecond, nanoseconds % kSecond};
}

bool IsNothing(const Wait& wait) { return wait.fd < 0 && wait.until == kNever; }

}  // namespace

absl::StatusOr<std::unique_ptr<Waiter>> Waiter::Start(int fifo_priority) {
  UniqueFd doorbell(eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK));
  if (!doorbell.valid()) return ErrnoStatus("creating a doorbell");
  std::unique_ptr<Waiter> waiter(new Waiter(std::move(doorbell)));
  std::promise<absl::Status> started;
  std::future<absl::Status> status = started.get_future();
  try {
    waiter->thread_ = std::thread(&Waiter::Run, waiter.get(), fifo_priority, std::move(started));
  } catch (const std::system_error& error) {
    return OverLimit("starting a thread: ", error.what());
  }
  NNMUX_RETURN_IF_ERROR(status.get());
  return waiter;
}

Waiter::~Waiter() { Stop(); }

void Waiter::Stop() {
  stopping_ = true;
  eventfd_write(doorbell_.get(), 1);
  if (thread_.joinable()) thread_.join();
}

void Waiter::Wake(Waitable& waitable) {
  {
    const std::lock_guard lock(mutex_);
    if (waitable.while_woken_ || stopping_) return;
    waitable.while_woken_ = waitable.Hold();
    waitable.next_woken_ = nullptr;
    Waitable* const before = std::exchange(last_woken_, &waitable);
    (before != nullptr ? before->next_woken_ : first_woken_) = &waitable;
    if (before != nullptr) return;
  }
  eventfd_write(doorbell_.get(), 1);
}

void Waiter::Run(int fifo_priority, std::promise<absl::Status> started) {
  pthread_setname_np(pthread_self(), "nnmux-fences");
  // The pool has already reported it if this is not allowed.
  SetThreadPriority(Priority::kRealtime, fifo_priority).IgnoreError();
  const absl::Status status = Impatience::Prepare(Impatience::Effect::kFail);
  started.set_value(status);
  if (!status.ok()) return;
  while (!stopping_) {
    Sleep();
    StepDue();
    StepWoken();
  }
  StepWoken();
  waiting_.clear();
}

void Waiter::Sleep() {
  int64_t until = kNever;
  polled_.clear();
  for (const Waiting& each : waiting_) {
    polled_.push_back({each.wait.fd, each.wait.events});
    until = std::min(until, each.wait.until);
  }
  polled_.push_back({doorbell_.get(), POLLIN});
  const timespec timeout = ToTimespec(std::max<int64_t>(until - SteadyNanoseconds(), 0));
  ppoll(polled_.data(), polled_.size(), until == kNever ? nullptr : &timeout, nullptr);
  eventfd_t rings = 0;
  if (polled_.back().revents != 0) eventfd_read(doorbell_.get(), &rings);
}

void Waiter::StepDue() {
  const int64_t now = SteadyNanoseconds();
  for (size_t index = 0; index < waiting_.size(); ++index) {
    Waiting& each = waiting_[index];
    if (polled_[index].revents != 0 || each.wait.until <= now) each.wait = each.waitable->Step();
  }
  std::erase_if(waiting_, [](const Waiting& each) { return IsNothing(each.wait); });
}

// What is woken meanwhile rings again, and comes after another look at the fds.
void Waiter::StepWoken() {
  std::unique_lock lock(mutex_);
  Waitable* next = std::exchange(first_woken_, nullptr);
  last_woken_ = nullptr;
  while (next != nullptr) {
    std::shared_ptr<Waitable> waitable = std::move(next->while_woken_);
    next = next->next_woken_;
    lock.unlock();
    std::erase_if(waiting_, [&](const Waiting& each) { return each.waitable == waitable; });
    if (const Wait wait = waitable->Step(); !IsNothing(wait)) waiting_.push_back({waitable, wait});
    waitable.reset();
    lock.lock();
  }
}

Waiters::~Waiters() {
  for (const auto& [key, started] : started_) {
    if (const std::shared_ptr<Waiter> waiter = started.lock()) waiter->Stop();
  }
}

absl::StatusOr<TenantWaiters> Waiters::Of(const std::string& tenant, Priority highest) {
  std::erase_if(started_, [](const auto& entry) { return entry.second.expired(); });
  TenantWaiters waiters;
  NNMUX_ASSIGN_OR_RETURN(waiters.ordinary, FindOrStart(tenant, false));
  if (highest == Priority::kRealtime) {
    NNMUX_ASSIGN_OR_RETURN(waiters.realtime, FindOrStart(tenant, true));
  }
  return waiters;
}

absl::StatusOr<std::shared_ptr<Waiter>> Waiters::FindOrStart(const std::string& tenant,
                                                             bool realtime) {
  std::weak_ptr<Waiter>& started = started_[{tenant, realtime}];
  std::shared_ptr<Waiter> waiter = started.lock();
  if (!waiter) {
    NNMUX_ASSIGN_OR_RETURN(waiter, Waiter::Start(realtime ? fifo_priority_ : 0));
    started = waiter;
  }
  return waiter;
}

}  // namespace nnmux
