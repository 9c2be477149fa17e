#include "tests/stress/plan.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <cinttypes>
#include <cstdio>
#include <cstdlib>
#include <map>
#include <mutex>

#include "tests/daemon/process.h"

namespace nnmux::testing {
namespace {

using Milliseconds = std::chrono::duration<double, std::milli>;

class WorstTimes final : public ::testing::EmptyTestEventListener {
 public:
  void Note(const std::string& what, Milliseconds time, Milliseconds bound) {
    const std::lock_guard lock(mutex_);
    Row& row = rows_[what];
    row = {std::max(row.worst, time), bound, row.count + 1};
  }

 private:
  struct Row {
    Milliseconds worst;
    Milliseconds bound;
    int64_t count;
  };

  void OnTestEnd(const ::testing::TestInfo& /*test*/) override {
    const std::lock_guard lock(mutex_);
    for (const auto& [what, row] : rows_) {
      std::printf("%s: at worst %.1f ms of %.0f, in %" PRId64 "\n", what.c_str(), row.worst.count(),
                  row.bound.count(), row.count);
    }
    rows_.clear();
  }

  std::mutex mutex_;
  std::map<std::string, Row> rows_;
};

WorstTimes* const worst_times = [] {
  auto* listener = new WorstTimes;  // GoogleTest owns it.
  ::testing::UnitTest::GetInstance()->listeners().Append(listener);
  return listener;
}();

}  // namespace

bool IsLongRun() {
  const char* length = std::getenv("NNMUX_STRESS");
  return length != nullptr && std::string_view(length) == "long";
}

int64_t Count(int64_t short_run, int64_t long_run) { return IsLongRun() ? long_run : short_run; }

Dice SeededDice() {
  const char* given = std::getenv("NNMUX_SEED");
  uint32_t seed = IsLongRun() ? std::random_device()() : 1;
  if (given != nullptr) seed = std::stoul(given);
  std::printf("NNMUX_SEED=%u\n", seed);
  std::fflush(stdout);  // The test may crash or hang.
  return Dice(seed);
}

void NoteTime(const std::string& what, std::chrono::nanoseconds time,
              std::chrono::milliseconds bound) {
  worst_times->Note(what, time, bound);
  if (IsLongRun() && time > bound) {
    ADD_FAILURE() << what << " took " << Milliseconds(time).count() << " ms, over "
                  << bound.count();
  }
}

bool Within(std::chrono::milliseconds bound, const std::string& what,
            const std::function<bool()>& condition) {
  const auto start = std::chrono::steady_clock::now();
  const bool held = Eventually(condition);
  NoteTime(what, std::chrono::steady_clock::now() - start, bound);
  return held;
}

}  // namespace nnmux::testing
