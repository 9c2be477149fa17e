#include "daemon/monitor/delays.h"

#include <algorithm>
#include <utility>

namespace nnmux {

void Unite(std::vector<Interval>& united, Interval next) {
  if (!united.empty() && next.begin <= united.back().end) {
    united.back().end = std::max(united.back().end, next.end);
  } else {
    united.push_back(next);
  }
}

std::vector<Interval> Gaps(Interval whole, const std::vector<Interval>& united) {
  std::vector<Interval> gaps;
  for (const Interval& taken : united) {
    if (taken.begin > whole.begin) gaps.push_back({whole.begin, taken.begin});
    whole.begin = std::max(whole.begin, taken.end);
  }
  if (whole.length() > 0) gaps.push_back(whole);
  return gaps;
}

void Occupancy::Add(Interval slice, int holder) {
  const int64_t before = slices_.empty() ? slice.end : slices_.back().latest_end;
  slices_.push_back({slice, holder, std::max(before, slice.end)});
  sums_.resize(std::max<size_t>(sums_.size(), holder + 1));
}

Blame Occupancy::During(const std::vector<Interval>& waits) {
  Blame blame;
  for (const Interval& wait : waits) {
    int64_t covered_until = wait.begin;
    auto slice = std::partition_point(slices_.begin(), slices_.end(), [&](const Slice& earlier) {
      return earlier.latest_end <= wait.begin;
    });
    for (; slice != slices_.end() && slice->time.begin < wait.end; ++slice) {
      const Interval overlap = {std::max(slice->time.begin, wait.begin),
                                std::min(slice->time.end, wait.end)};
      if (overlap.length() <= 0) continue;
      if (sums_[slice->holder] == 0) blame.shares.push_back({slice->holder});
      sums_[slice->holder] += overlap.length();
      blame.idle_ns += std::max<int64_t>(overlap.begin - covered_until, 0);
      covered_until = std::max(covered_until, overlap.end);
    }
    blame.idle_ns += wait.end - covered_until;
  }
  for (Blame::Share& share : blame.shares) {
    share.device_ns = std::exchange(sums_[share.holder], 0);
    blame.device_ns += share.device_ns;
  }
  std::stable_sort(blame.shares.begin(), blame.shares.end(),
                   [](const auto& a, const auto& b) { return a.device_ns > b.device_ns; });
  return blame;
}

}  // namespace nnmux
