#include "daemon/core/chains.h"

#include <mutex>
#include <utility>

namespace nnmux {

void Chains::Prepare() {
  const std::lock_guard lock(mutex_);
  followers_.resize(ring::kSlots);
}

bool Chains::Follow(Name leader, Follower& follower) {
  const std::lock_guard lock(mutex_);
  follower.leader_ = leader;
  ++follower_count_;  // Before the look at the state, so that this or Announce() sees the other.
  const uint32_t state = states_[leader.slot];
  if (state == State(leader, kRunning)) {
    follower.next_ = std::exchange(followers_[leader.slot], &follower);
    return true;
  }
  --follower_count_;
  const auto code = static_cast<uint8_t>(state);
  if (state != State(leader, code)) return false;
  follower.OnLeaderEnded(static_cast<absl::StatusCode>(code));
  return true;
}

void Chains::Unfollow(Follower& follower) {
  const std::lock_guard lock(mutex_);
  for (Follower** link = &followers_[follower.leader_.slot]; *link != nullptr;
       link = &(*link)->next_) {
    if (*link != &follower) continue;
    *link = follower.next_;
    --follower_count_;
    return;
  }
}

void Chains::Release(Name run, absl::StatusCode code) {
  Follower* ready = nullptr;  // The list is newest first, so this is oldest first.
  {
    const std::lock_guard lock(mutex_);
    for (Follower** link = &followers_[run.slot]; *link != nullptr;) {
      Follower& follower = **link;
      if (follower.leader_.sequence != run.sequence) {
        link = &follower.next_;
        continue;
      }
      *link = follower.next_;
      --follower_count_;
      if (follower.OnLeaderEnded(code)) follower.next_ = std::exchange(ready, &follower);
    }
  }
  while (ready != nullptr) std::exchange(ready, ready->next_)->Proceed();
}

}  // namespace nnmux
