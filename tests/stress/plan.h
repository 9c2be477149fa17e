// How much of the fault plan runs. NNMUX_STRESS=long asks for the long counts, and NNMUX_SEED
// repeats a run.
#pragma once

#include <chrono>
#include <cstdint>
#include <functional>
#include <string>

#include "tests/support/dice.h"

namespace nnmux::testing {

bool IsLongRun();
int64_t Count(int64_t short_run, int64_t long_run);

// Prints the seed.
Dice SeededDice();

// Notes that `what`, which is promised within `bound`, took `time`. The worst time for each `what`
// is printed when the test ends. Only a long run fails for it, as CI's machines are shared.
void NoteTime(const std::string& what, std::chrono::nanoseconds time,
              std::chrono::milliseconds bound);

// Waits for `condition` as Eventually() does, and notes the time.
[[nodiscard]] bool Within(std::chrono::milliseconds bound, const std::string& what,
                          const std::function<bool()>& condition);

}  // namespace nnmux::testing
