#pragma once

#include <array>
#include <atomic>
#include <cstdint>
#include <vector>

#include "base/status.h"
#include "exec/inheriting_mutex.h"
#include "shm/ring.h"

namespace nnmux {

// How the last run in each slot of one ring stands, and who waits for it. Only a run that has
// already begun can be followed, so there is no cycle. Thread-safe. While nothing is following, a
// run costs two stores and a load.
class Chains {
 public:
  struct Name {
    uint16_t slot = 0;
    uint16_t sequence = 0;
  };

  class Follower {
   public:
    // With the lock of the chains held. Returns whether Proceed() should follow, without it.
    virtual bool OnLeaderEnded(absl::StatusCode code) = 0;
    virtual void Proceed() = 0;

   protected:
    ~Follower() = default;

   private:
    friend class Chains;

    Name leader_;
    Follower* next_ = nullptr;
  };

  // Comes before the first Follow(), which so need not allocate.
  void Prepare();

  void Begin(Name run) { states_[run.slot].store(State(run, kRunning), std::memory_order_relaxed); }
  // The run's result is published between these two: after the first, as the client may then use
  // the slot again, and before the second, so that results come in the chain's order.
  void End(Name run, absl::StatusCode code) {
    states_[run.slot] = State(run, static_cast<uint8_t>(code));
  }
  void Announce(Name run, absl::StatusCode code) {
    if (follower_count_ != 0) Release(run, code);
  }

  // Has `follower` told how `leader` ends, at once if it has ended; Proceed() is then not called.
  // False if that is not the slot's last run.
  bool Follow(Name leader, Follower& follower);
  // Does nothing if it has been told.
  void Unfollow(Follower& follower);

 private:
  // A state is 0 until the slot's first run. Then it has kUsed, a sequence number and a status
  // code, or this in place of the code.
  static constexpr uint8_t kRunning = 0xff;
  static constexpr uint32_t kUsed = 1 << 8;
  static uint32_t State(Name run, uint8_t code) {
    return uint32_t{run.sequence} << 16 | kUsed | code;
  }

  void Release(Name run, absl::StatusCode code);

  std::array<std::atomic<uint32_t>, ring::kSlots> states_ = {};
  std::atomic<size_t> follower_count_ = 0;
  InheritingMutex mutex_;
  std::vector<Follower*> followers_;  // For each slot, a list.
};

}  // namespace nnmux
