#include "kernels/movement/sort.h"

#include <limits>
#include <numeric>

namespace nnmux {
namespace {

constexpr int64_t kSmallestBatch = 128;  // Repays the call that fills it.
constexpr int64_t kLargestBatch = 4096;  // Fills a first-level cache.

// The lists at one stage of the sort, each as `runs` sorted runs.
struct Stage {
  // Each run holds the first entries of `width` places of its list.
  Stage(const SortSpec& spec, int64_t width)
      : width(width),
        runs(DivideRoundingUp(spec.length, width)),
        capacity(std::min(spec.keep, width)),
        stride((runs - 1) * capacity + std::min(capacity, spec.length - (runs - 1) * width)) {}

  uint64_t* Entries(const Task& task, int64_t list, int64_t run) const {
    return entries(task) + list * stride + run * capacity;
  }
  int64_t& Count(const Task& task, int64_t list, int64_t run) const {
    return counts(task)[list * runs + run];
  }
  std::span<const uint64_t> Run(const Task& task, int64_t list, int64_t run) const {
    if (run == runs) return {};
    return {Entries(task, list, run), static_cast<size_t>(Count(task, list, run))};
  }

  int64_t width;
  int64_t runs;
  int64_t capacity;
  int64_t stride;
  ScratchArray<uint64_t> entries;
  ScratchArray<int64_t> counts;
};

template <typename Body>
void WithOrder(const SortSpec& spec, const Task& task, int64_t list, Body body) {
  if (!spec.less) return body(std::less<>());
  body([&](uint64_t a, uint64_t b) { return spec.less(task, list, a, b); });
}

// Moves the first `keep` of `count` entries to the front, with the last of them last.
template <typename Less>
void SelectFirst(uint64_t* entries, int64_t keep, int64_t count, Less less) {
  if (keep == 1) {
    uint64_t least = entries[0];
    for (int64_t i = 1; i < count; ++i) least = std::min(least, entries[i], less);
    entries[0] = least;
  } else if (8 * keep < count) {
    // A small heap rejects most entries with one well-predicted comparison.
    std::partial_sort(entries, entries + keep, entries + count, less);
  } else {
    std::nth_element(entries, entries + keep - 1, entries + count, less);
  }
}

// Takes the run in growing batches. Whenever it holds twice what it keeps, it drops the rest, and
// the last entry kept then bars most of what follows.
template <typename Less>
void SortRun(const SortSpec& spec, const Stage& stage, const Task& task, int64_t list, int64_t run,
             Less less) {
  auto* entries = task.local<uint64_t>();
  const int64_t begin = run * stage.width;
  const int64_t end = std::min(begin + stage.width, spec.length);
  int64_t count = 0;
  uint64_t bound = std::numeric_limits<uint64_t>::max();
  for (int64_t at = begin; at < end;) {
    const int64_t batch = std::min(
        std::clamp(std::max(at - begin, 2 * spec.keep), kSmallestBatch, kLargestBatch), end - at);
    if (spec.fill) {
      count += spec.fill(task, {list, at, at + batch, bound}, entries + count);
    } else {
      std::iota(entries + count, entries + count + batch, at);
      count += batch;
    }
    at += batch;
    if (count <= spec.keep || (count < 2 * spec.keep && at < end)) continue;
    SelectFirst(entries, spec.keep, count, less);
    count = spec.keep;
    bound = entries[count - 1];
  }
  std::sort(entries, entries + count, less);
  std::copy_n(entries, count, stage.Entries(task, list, run));
  stage.Count(task, list, run) = count;
}

// Writes [begin, end) of the merge of `a` and `b`.
template <typename Less>
void MergePart(std::span<const uint64_t> a, std::span<const uint64_t> b, size_t begin, size_t end,
               Less less, uint64_t* merged) {
  // Bisect for how many of the first `begin` entries come from `a`.
  size_t i = begin - std::min(begin, b.size());
  for (size_t most = std::min(begin, a.size()); i < most;) {
    const size_t middle = (i + most) / 2;
    if (less(b[begin - middle - 1], a[middle])) {
      most = middle;
    } else {
      i = middle + 1;
    }
  }
  for (size_t j = begin - i; i + j < end;) {
    uint64_t& next = merged[i + j];
    next = i == a.size() || (j < b.size() && less(b[j], a[i])) ? b[j++] : a[i++];
  }
}

void MergeRuns(const SortSpec& spec, const Stage& from, const Stage& to, const Task& task,
               int64_t begin, int64_t end) {
  ForEachRowPart(begin, end, to.capacity, [&](int64_t row, int64_t offset, int64_t count) {
    const int64_t list = row / to.runs;
    const int64_t run = row % to.runs;
    const std::span<const uint64_t> a = from.Run(task, list, 2 * run);
    const std::span<const uint64_t> b = from.Run(task, list, 2 * run + 1);
    const int64_t total = std::min(std::ssize(a) + std::ssize(b), to.capacity);
    if (offset == 0) to.Count(task, list, run) = total;
    if (offset >= total) return true;
    WithOrder(spec, task, list, [&](auto less) {
      MergePart(a, b, offset, std::min(offset + count, total), less, to.Entries(task, list, run));
    });
    return true;
  });
}

// For entries in random order.
double RunNanoseconds(const SortSpec& spec, int64_t width) {
  constexpr double kBarredEntryNanoseconds = 0.3;
  const auto count = static_cast<double>(width);
  const double kept = std::min(count, static_cast<double>(spec.keep));
  const double comparisons = kept * (std::log2(1 + kept) + 3 * std::log2(count / kept));
  return spec.comparison_nanoseconds * comparisons +
         count * (spec.less ? spec.comparison_nanoseconds : kBarredEntryNanoseconds);
}

}  // namespace

KeyReader ChooseKeyReader(ElementType type) {
  if (type == ElementType::kBool) {
    return [](const void* data, int64_t at) -> uint64_t {
      return static_cast<const uint8_t*>(data)[at] != 0 ? 1 : 0;
    };
  }
  KeyReader reader = nullptr;
  VisitNativeType(type, [&]<typename T>(T) {
    reader = [](const void* data, int64_t at) -> uint64_t {
      return OrderKey(static_cast<const T*>(data)[at]);
    };
  });
  return reader;
}

SortedLists AppendSortSteps(SortSpec spec, const Environment& environment, Work& work) {
  // Bounds a task's time on ascending input, where no entry is barred.
  constexpr int64_t kWidestRun = 1 << 16;
  constexpr double kLongestRunNanoseconds = 70'000;
  int64_t width = std::min(spec.length, kWidestRun);
  while (width > 1 && RunNanoseconds(spec, width) > kLongestRunNanoseconds) width = (width + 1) / 2;
  const int64_t most_held = std::min(width, 2 * spec.keep + kLargestBatch);
  work.local_bytes = std::max(work.local_bytes, most_held * sizeof(uint64_t));

  // Stages never grow, so they can take turns in the memory of the first two.
  std::vector<Stage> stages;
  for (; stages.empty() || stages.back().runs > 1; width *= 2) {
    Stage stage(spec, width);
    const Stage* earlier = stages.size() < 2 ? nullptr : &stages[stages.size() - 2];
    stage.entries = earlier != nullptr ? earlier->entries
                                       : ScratchArray<uint64_t>(spec.lists * stage.stride, work);
    stage.counts =
        earlier != nullptr ? earlier->counts : ScratchArray<int64_t>(spec.lists * stage.runs, work);
    stages.push_back(stage);
  }

  const auto shared = std::make_shared<const SortSpec>(std::move(spec));
  const Stage& first = stages.front();
  work.steps.push_back(environment.ParallelFor(
      shared->lists * first.runs, RunNanoseconds(*shared, first.width),
      [shared, first](const Task& task, int64_t begin, int64_t end) {
        for (int64_t at = begin; at < end; ++at) {
          const int64_t list = at / first.runs;
          WithOrder(*shared, task, list,
                    [&](auto less) { SortRun(*shared, first, task, list, at % first.runs, less); });
        }
      }));
  for (size_t index = 1; index < stages.size(); ++index) {
    const Stage& to = stages[index];
    work.steps.push_back(environment.ParallelFor(
        shared->lists * to.runs * to.capacity, shared->comparison_nanoseconds,
        [shared, from = stages[index - 1], to](const Task& task, int64_t begin, int64_t end) {
          MergeRuns(*shared, from, to, task, begin, end);
        }));
  }
  return {stages.back().entries, stages.back().counts, stages.back().stride};
}

}  // namespace nnmux
