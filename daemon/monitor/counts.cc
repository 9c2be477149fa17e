#include "daemon/monitor/counts.h"

#include <algorithm>

namespace nnmux {
namespace {

template <size_t kSize>
void AddEach(std::array<Count, kSize>& sums, const std::array<Count, kSize>& terms) {
  for (size_t index = 0; index < kSize; ++index) sums[index].Add(terms[index].get());
}

}  // namespace

Outcome OutcomeOf(const RunRecord& record) {
  if (record.dropped) return Outcome::kDropped;
  switch (record.code) {
    case absl::StatusCode::kOk:
      return Outcome::kOk;
    case absl::StatusCode::kDeadlineExceeded:
      return Outcome::kDeadlineExceeded;
    case absl::StatusCode::kCancelled:
      return Outcome::kCancelled;
    case absl::StatusCode::kResourceExhausted:
    case absl::StatusCode::kUnavailable:
      return Outcome::kRefused;
    default:
      return Outcome::kError;
  }
}

std::string_view Name(Outcome outcome) {
  constexpr std::array<std::string_view, kOutcomes.size()> kNames = {
      "ok", "dropped", "deadline_exceeded", "cancelled", "refused", "error"};
  return kNames[static_cast<size_t>(outcome)];
}

void Histogram::Add(int64_t nanoseconds) {
  // From the bottom, since only the shortest runs would notice the search.
  size_t bucket = 0;
  while (bucket < kUpperBounds.size() && nanoseconds > kUpperBounds[bucket]) ++bucket;
  buckets[bucket].Add(1);
  sum_ns.Add(std::max<int64_t>(nanoseconds, 0));
}

void Histogram::Add(const Histogram& other) {
  AddEach(buckets, other.buckets);
  sum_ns.Add(other.sum_ns.get());
}

void Counts::Add(const RunRecord& record) {
  outcomes[static_cast<size_t>(OutcomeOf(record))].Add(1);
  if (record.missed) misses.Add(1);
  if (record.dropped) return;
  const int64_t elapsed = record.finished_ns - record.submitted_ns;
  wait.Add(elapsed - record.compute_ns);
  compute.Add(record.compute_ns);
  total.Add(elapsed);
}

void Counts::Add(const Counts& other) {
  AddEach(outcomes, other.outcomes);
  misses.Add(other.misses.get());
  device_ns.Add(other.device_ns.get());
  wait.Add(other.wait);
  compute.Add(other.compute);
  total.Add(other.total);
}

int64_t Counts::runs() const {
  int64_t runs = 0;
  for (const Outcome outcome : kOutcomes) runs += outcome != Outcome::kDropped ? ended(outcome) : 0;
  return runs;
}

}  // namespace nnmux
