#include "kernels/movement/sort.h"

#include <numeric>

namespace nnmux {
namespace {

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

// A heap of the entries to keep rejects most others with one well-predicted comparison.
bool KeepsFew(int64_t keep, int64_t count) { return 8 * keep < count; }

void SortRun(const SortSpec& spec, const Stage& stage, const Task& task, int64_t list,
             int64_t run) {
  auto* entries = task.local<uint64_t>();
  const int64_t begin = run * stage.width;
  int64_t count = std::min(stage.width, spec.length - begin);
  if (spec.fill) {
    count = spec.fill(task, list, begin, begin + count, entries);
  } else {
    std::iota(entries, entries + count, begin);
  }
  const int64_t kept = std::min(count, spec.keep);
  WithOrder(spec, task, list, [&](auto less) {
    if (KeepsFew(kept, count)) {
      std::partial_sort(entries, entries + kept, entries + count, less);
    } else {
      std::sort(entries, entries + count, less);
    }
  });
  std::copy_n(entries, kept, stage.Entries(task, list, run));
  stage.Count(task, list, run) = kept;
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

double RunNanoseconds(const SortSpec& spec, int64_t width) {
  const auto count = static_cast<double>(width);
  const auto kept = static_cast<double>(spec.keep);
  const double sifted = KeepsFew(spec.keep, width) ? kept * (1 + std::log(count / kept)) : count;
  return spec.comparison_nanoseconds * (count / 2 + sifted * std::log2(1 + std::min(count, kept)));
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
  constexpr int64_t kWidestRun = 4096;  // Its entries fill a first-level cache.
  constexpr double kLongestRunNanoseconds = 50'000;
  int64_t width = std::min(spec.length, kWidestRun);
  while (width > 1 && RunNanoseconds(spec, width) > kLongestRunNanoseconds) width = (width + 1) / 2;
  work.local_bytes = std::max(work.local_bytes, width * sizeof(uint64_t));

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
  work.steps.push_back(
      environment.ParallelFor(shared->lists * first.runs, RunNanoseconds(*shared, first.width),
                              [shared, first](const Task& task, int64_t begin, int64_t end) {
                                for (int64_t at = begin; at < end; ++at) {
                                  SortRun(*shared, first, task, at / first.runs, at % first.runs);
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
