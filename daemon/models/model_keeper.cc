#include "daemon/models/model_keeper.h"

#include <algorithm>

#include "daemon/models/lock_all.h"
#include "daemon/scheduler/scheduler.h"
#include "exec/spinner.h"

namespace nnmux {
namespace {

// Nothing tells of a cancellation, so waiting requests are looked at this often.
constexpr int64_t kWaitingCheckNs = 2'000'000;
// Nor of a run's end, which would cost every run something. This is how often a model that is due
// but busy is looked at.
constexpr int64_t kBusyCheckNs = 250'000'000;
// Keeps the sum with the clock from overflowing.
constexpr std::chrono::milliseconds kLongestTimeout = std::chrono::years(100);

struct Resident {
  std::shared_ptr<ModelVersion> version;
  ModelVersion::Usage usage;
};

int64_t DeadlineOf(const Request& request) {
  return static_cast<const Ticket*>(request.owner)->deadline;
}

}  // namespace

ModelKeeper::ModelKeeper() : thread_([this] { Run(); }) {}

ModelKeeper::~ModelKeeper() {
  stopping_ = true;
  news_.Post();
  thread_.join();
}

void ModelKeeper::Configure(const ModelsConfig& config) {
  const std::lock_guard lock(mutex_);
  config_ = config;
  Review();
}

void ModelKeeper::Add(std::weak_ptr<ModelVersion> version) {
  const std::lock_guard lock(mutex_);
  std::erase_if(versions_, [](const auto& known) { return known.expired(); });
  versions_.push_back(std::move(version));
  Review();
}

void ModelKeeper::Review() {
  if (!must_review_.exchange(true)) news_.Post();
}

void ModelKeeper::Attend(std::shared_ptr<Seat> seat) {
  const std::lock_guard lock(arrivals_mutex_);
  arrivals_.push_back(std::move(seat));
  if (arrivals_.size() == 1) news_.Post();
}

std::vector<std::shared_ptr<ModelVersion>> ModelKeeper::Versions() {
  const std::lock_guard lock(mutex_);
  return LockAll(versions_);
}

uint64_t ModelKeeper::resident_bytes() {
  uint64_t bytes = 0;
  for (const auto& version : Versions()) bytes += version->condition().resident_bytes;
  return bytes;
}

void ModelKeeper::Run() {
  pthread_setname_np(pthread_self(), "nnmux-keeper");
  int64_t next_review = kNever;
  while (!stopping_) {
    const int64_t now = SteadyNanoseconds();
    if (must_review_.exchange(false) || now >= next_review) next_review = SuspendWhatIsDue(now);
    news_.Wait(std::min(next_review, EndOverdueRequests(now)));
  }
}

int64_t ModelKeeper::SuspendWhatIsDue(int64_t now) {
  std::unique_lock lock(mutex_);
  const ModelsConfig config = config_;
  lock.unlock();

  std::vector<Resident> residents;
  uint64_t bytes = 0;
  for (std::shared_ptr<ModelVersion>& version : Versions()) {
    ModelVersion::Usage usage = version->usage(config.idle_timeout);
    if (!usage.is_resident) continue;
    if (usage.is_busy) usage.last_used = now;
    bytes += version->weight_bytes();
    if (!usage.is_kept) residents.push_back({std::move(version), usage});
  }
  std::sort(residents.begin(), residents.end(), [](const Resident& a, const Resident& b) {
    return a.usage.last_used < b.usage.last_used;
  });

  int64_t next = kNever;
  for (const Resident& resident : residents) {
    const std::chrono::nanoseconds timeout = std::min(resident.usage.idle_timeout, kLongestTimeout);
    const int64_t due = timeout.count() > 0 ? resident.usage.last_used + timeout.count() : kNever;
    // The model that was used last stays, or one that is over the budget by itself would be
    // compiled for each call.
    const bool is_in_the_way =
        config.memory_budget != 0 && bytes > config.memory_budget && &resident != &residents.back();
    if (due > now && !is_in_the_way) {
      next = std::min(next, resident.usage.is_busy ? std::max(due, now + kBusyCheckNs) : due);
    } else if (resident.version->Suspend(/*only_if_idle=*/true).ok()) {
      bytes -= resident.version->weight_bytes();
    } else {
      next = std::min(next, now + kBusyCheckNs);
    }
  }
  return next;
}

int64_t ModelKeeper::EndOverdueRequests(int64_t now) {
  std::unique_lock lock(arrivals_mutex_);
  const std::vector<std::shared_ptr<Seat>> arrived = std::exchange(arrivals_, {});
  lock.unlock();
  attended_.insert(arrived.begin(), arrived.end());

  int64_t next = now + kWaitingCheckNs;
  std::erase_if(attended_, [&](const std::shared_ptr<Seat>& seat) {
    Request* overdue = seat->TakeWaiting([&](const Request& request) {
      if (request.IsCancelled() || DeadlineOf(request) <= now) return true;
      next = std::min(next, DeadlineOf(request));
      return false;
    });
    if (overdue == nullptr) return !seat->has_waiting();
    overdue->Complete(
        overdue->IsCancelled()
            ? absl::CancelledError("the request was cancelled")
            : absl::DeadlineExceededError("the deadline passed while the model was waking"));
    return true;
  });
  return attended_.empty() ? kNever : next;
}

}  // namespace nnmux
