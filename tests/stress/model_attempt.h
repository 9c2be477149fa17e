// Trying a doubtful model on a daemon, and seeing what that cost it.
#pragma once

#include "base/status.h"
#include "tests/stress/site.h"

namespace nnmux::testing {

struct Attempt {
  nnmux_code code = NNMUX_OK;
  std::string message;
  std::string answers;  // The bytes of all outputs.
};

// Loads the model on the CPU. Some faults show only once shapes are known, so unless `only_load` it
// also runs it, on zeros.
Attempt TryModel(const Client& client, const std::string& bytes, bool only_load = false);

::testing::AssertionResult EndedWith(const Attempt& attempt, absl::StatusCode code,
                                     const std::string& mention);

// When this goes, the daemon's resident memory must never have been more than `mebibytes` above
// what it was at first, and must come down again. Sanitizers keep freed memory, so with them it
// checks nothing.
class MemoryCap {
 public:
  MemoryCap(Site& site, size_t mebibytes);
  ~MemoryCap();

 private:
  const Process& daemon_;
  const std::string folder_;  // The daemon's, in /proc.
  const size_t before_;
  const size_t mebibytes_;
};

}  // namespace nnmux::testing
