#include "exec/slot.h"

#include <algorithm>

namespace nnmux {
namespace {

constexpr int kEndShift = 32;

uint32_t Begin(uint64_t range) { return static_cast<uint32_t>(range); }
uint32_t End(uint64_t range) { return static_cast<uint32_t>(range >> kEndShift); }

}  // namespace

void Slot::Publish(const Job::Next& step, int self) {
  const auto tasks = static_cast<uint64_t>(step.step->tasks);
  next_ = step;
  unfinished_.store(step.step->tasks, std::memory_order_relaxed);
  const uint64_t dealt = std::min<uint64_t>(tasks, lanes_.size());
  // The publisher's lane comes last, so that whoever sees tasks there has its own already.
  for (size_t distance = 1; distance <= lanes_.size(); ++distance) {
    const size_t lane = (self + distance) % lanes_.size();
    const uint64_t part = dealt == lanes_.size() ? lane : distance % lanes_.size();
    if (part >= dealt) continue;
    const uint64_t range = tasks * part / dealt | tasks * (part + 1) / dealt << kEndShift;
    lanes_[lane].range.store(range, std::memory_order_release);
  }
}

// A stale `range` that a later step happens to repeat is harmless: the claim is then a valid one on
// that step, which the caller reads only afterwards.
std::optional<int64_t> Slot::Claim(Lane& lane, bool front) {
  uint64_t range = lane.range.load(std::memory_order_relaxed);
  while (Begin(range) < End(range)) {
    const uint64_t rest = front ? range + 1 : range - (uint64_t{1} << kEndShift);
    if (lane.range.compare_exchange_weak(range, rest)) return front ? Begin(range) : End(rest);
  }
  return std::nullopt;
}

std::optional<int64_t> Slot::Steal(int self) {
  for (size_t distance = 1; distance < lanes_.size(); ++distance) {
    Lane& lane = lanes_[(self + distance) % lanes_.size()];
    const uint64_t range = lane.range.load(std::memory_order_acquire);
    if (Begin(range) == End(range)) continue;
    // That may be a new step. Threads that took each other's tasks would have to exchange all
    // their data, which between distant cores happened at one step in five.
    if (const std::optional<int64_t> task = ClaimOwn(self)) return task;
    if (const std::optional<int64_t> task = Claim(lane, /*front=*/false)) return task;
  }
  return std::nullopt;
}

int64_t Slot::ClaimAll() {
  int64_t tasks = 0;
  for (Lane& lane : lanes_) {
    const uint64_t range = lane.range.exchange(0);
    tasks += End(range) - Begin(range);
  }
  return tasks;
}

bool Slot::HasUnclaimedTasks() const {
  return std::any_of(lanes_.begin(), lanes_.end(), [](const Lane& lane) {
    const uint64_t range = lane.range.load();
    return Begin(range) < End(range);
  });
}

bool Job::HasUnclaimedTasks() const { return slot_ != nullptr && slot_->HasUnclaimedTasks(); }
int Job::thread_count() const { return slot_ != nullptr ? slot_->thread_count : 0; }

}  // namespace nnmux
