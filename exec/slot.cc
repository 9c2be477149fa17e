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
  const uint64_t first = dealt == lanes_.size() ? 0 : self;
  for (uint64_t part = 0; part < dealt; ++part) {
    const uint64_t range = tasks * part / dealt | tasks * (part + 1) / dealt << kEndShift;
    lanes_[(first + part) % lanes_.size()].range.store(range, std::memory_order_release);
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
