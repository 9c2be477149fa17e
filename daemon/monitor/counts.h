// Totals over requests.
#pragma once

#include <array>
#include <atomic>
#include <cstdint>
#include <string_view>

#include "daemon/monitor/run_record.h"

namespace nnmux {

enum class Outcome : uint8_t { kOk, kDropped, kDeadlineExceeded, kCancelled, kRefused, kError };
inline constexpr std::array kOutcomes = {
    Outcome::kOk,        Outcome::kDropped, Outcome::kDeadlineExceeded,
    Outcome::kCancelled, Outcome::kRefused, Outcome::kError};

Outcome OutcomeOf(const RunRecord& record);
std::string_view Name(Outcome outcome);

// A number that one thread at a time changes and any may read, which needs no locked instruction.
class Count {
 public:
  Count() = default;
  Count(const Count& other) : value_(other.get()) {}
  Count& operator=(const Count&) = delete;

  int64_t get() const { return value_.load(std::memory_order_relaxed); }
  void Add(int64_t amount) { value_.store(get() + amount, std::memory_order_relaxed); }

 private:
  std::atomic<int64_t> value_ = 0;
};

struct Histogram {
  // In nanoseconds: from a trivial model's run to a large one's wait on a crowded board.
  static constexpr std::array<int64_t, 18> kUpperBounds = {
      10'000,      25'000,      50'000,      100'000,       250'000,       500'000,
      1'000'000,   2'500'000,   5'000'000,   10'000'000,    25'000'000,    50'000'000,
      100'000'000, 250'000'000, 500'000'000, 1'000'000'000, 2'500'000'000, 10'000'000'000};

  void Add(int64_t nanoseconds);
  void Add(const Histogram& other);

  Count sum_ns;
  // Not cumulative. The last is for times above every bound.
  std::array<Count, kUpperBounds.size() + 1> buckets;
};

struct Counts {
  void Add(const RunRecord& record);
  void Add(const Counts& other);

  int64_t ended(Outcome outcome) const { return outcomes[static_cast<size_t>(outcome)].get(); }
  // The requests that have ended, but for dropped frames. The histograms count the same ones.
  int64_t runs() const;
  bool empty() const { return runs() + ended(Outcome::kDropped) + device_ns.get() == 0; }
  int64_t errors() const { return ended(Outcome::kRefused) + ended(Outcome::kError); }

  std::array<Count, kOutcomes.size()> outcomes;
  Count misses;
  Count device_ns;  // Grows while a request runs; the rest grow when it ends.
  Histogram wait;
  Histogram compute;
  Histogram total;
};

}  // namespace nnmux
