#pragma once

namespace nnmux {

// While one lives, the jobs that its thread submits to a pool are not taken for part of a burst.
// It is for a caller that takes far longer to come back with the next than a wake-up does: a thread
// that spun for it would burn all that time to save little.
class LoneJobs {
 public:
  LoneJobs() { ++count_; }
  LoneJobs(const LoneJobs&) = delete;
  LoneJobs& operator=(const LoneJobs&) = delete;
  ~LoneJobs() { --count_; }

  static bool OnThisThread() { return count_ > 0; }

 private:
  static inline thread_local int count_ = 0;
};

}  // namespace nnmux
