// Ways to keep a thread from sleeping long in a system call that has no time-out of its own.
#pragma once

#include <cstdint>

#include "base/status.h"

namespace nnmux {

// While it lives, a signal wakes its thread from any interruptible sleep after `patience`
// nanoseconds, and again as often. It costs two system calls, and may be nested.
class Impatience {
 public:
  // What becomes of the call.
  enum class Effect { kFail, kRestart };

  // Gives this thread its timer, as the first Impatience would. Without one it has no effect.
  static absl::Status Prepare(Effect effect);

  Impatience(Effect effect, int64_t patience);
  Impatience(const Impatience&) = delete;
  Impatience& operator=(const Impatience&) = delete;
  ~Impatience();

 private:
  const Effect effect_;
  int64_t earlier_patience_ = 0;
};

// For a thread that all tenants need, while it reads or closes a client's socket. Either can drop
// the last reference to an fd that the client has sent. If that is a socket with SO_LINGER, the
// kernel then sleeps for as long as the client likes, or until a signal comes.
class NoLingering : Impatience {
 public:
  // Longer than most such work, and short beside the time that a client waits for an answer.
  static constexpr int64_t kPatience = 5'000'000;

  NoLingering() : Impatience(Effect::kRestart, kPatience) {}
};

}  // namespace nnmux
