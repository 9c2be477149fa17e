#pragma once

#include <atomic>

#include "base/status.h"
#include "proto/stopping.h"

namespace nnmux {

// Counts the runs and calls in progress, so that the daemon can stop once they have finished.
class Activity {
 public:
  // Work enters first and then asks Admit(), so that none slips past a drain. Returns how much
  // other work is in progress.
  int Enter() { return count_++; }
  void Leave() { --count_; }
  absl::Status Admit() const {
    return draining_ ? absl::UnavailableError(kStoppingMessage) : absl::OkStatus();
  }

  void BeginDrain() { draining_ = true; }
  bool idle() const { return count_ == 0; }

 private:
  std::atomic<int> count_ = 0;
  std::atomic<bool> draining_ = false;
};

}  // namespace nnmux
