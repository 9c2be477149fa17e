// nnmux::Suppress, the heart of NonMaxSuppression.
//
// Each class of each picture is a list. Its candidates are sorted by score and then sifted in
// order, each against the boxes kept so far. That takes anything from no time to the square of the
// list's length, so it runs in rounds, each of which resumes every list for a budget of
// comparisons.
#include "kernels/movement/overlap.h"
#include "kernels/movement/sort.h"

namespace nnmux {
namespace {

enum Input : size_t { kBoxes, kScores, kMostKept, kOverlapThreshold, kScoreThreshold };

// Costs are counted in comparisons of two boxes.
constexpr double kComparisonNanoseconds = 0.4;
constexpr int64_t kCandidateCost = 2 * BoxBlock::kSize;
// About 50 µs. Steps cost time even when all lists are done, so there cannot be enough of this size
// for the worst case; instead the budget doubles after every few rounds.
constexpr int64_t kFirstBudget = 1 << 17;
constexpr int kRoundsPerDoubling = 8;
// About 90,000 boxes of one class that all survive, and a second or two.
constexpr int64_t kMostCost = int64_t{1} << 32;

struct Progress {
  int64_t sifted;
  int64_t kept;  // The entries of these move to the front of the sorted list.
};

int64_t FillCandidates(const Task& task, const float* scores, const SortBatch& batch,
                       uint64_t* entries) {
  const auto entry = [=](int64_t box) { return KeyedEntry(~OrderKey(scores[box]), box); };
  const auto* given = task.input<float>(kScoreThreshold);
  if (given == nullptr)
    return FillPassing(
        batch, [](int64_t) { return true; }, entry, entries);
  return FillPassing(
      batch, [scores, threshold = *given](int64_t box) { return scores[box] > threshold; }, entry,
      entries);
}

BoxEdges ReadBox(const float* box, bool centred) {
  if (centred) {
    return {box[1] - box[3] / 2, box[0] - box[2] / 2, box[1] + box[3] / 2, box[0] + box[2] / 2};
  }
  return {std::min(box[0], box[2]), std::min(box[1], box[3]), std::max(box[0], box[2]),
          std::max(box[1], box[3])};
}

void KeepBox(const BoxEdges& box, int64_t index, BoxBlock* blocks) {
  BoxBlock& block = blocks[index / BoxBlock::kSize];
  const int64_t at = index % BoxBlock::kSize;
  if (at == 0) block = {};
  block.top[at] = box.top;
  block.left[at] = box.left;
  block.bottom[at] = box.bottom;
  block.right[at] = box.right;
}

struct Sifter {
  // Returns whether the list is done.
  bool Resume(const Task& task, int64_t list, int64_t budget, float threshold) const {
    const std::span<uint64_t> entries = sorted(task, list);
    auto& [sifted, kept] = progress(task)[list];
    const float* coordinates = task.input<float>(kBoxes) + list / classes * boxes * 4;
    BoxBlock* blocks = kept_boxes(task) + list * DivideRoundingUp(most_kept, BoxBlock::kSize);
    for (; sifted < std::ssize(entries) && kept < most_kept; ++sifted) {
      if (budget <= 0) return false;
      budget -= kCandidateCost + kept;
      const BoxEdges box = ReadBox(coordinates + 4 * IndexOfEntry(entries[sifted]), centred);
      if (overlaps(box, blocks, DivideRoundingUp(kept, BoxBlock::kSize), threshold)) continue;
      KeepBox(box, kept, blocks);
      entries[kept++] = entries[sifted];
    }
    bounds(task)[list + 1] = kept;
    return true;
  }

  int64_t classes;
  int64_t boxes;
  int64_t most_kept;
  bool centred;
  OverlapTest overlaps;
  SortedLists sorted;
  ScratchArray<Progress> progress;
  ScratchArray<BoxBlock> kept_boxes;
  ScratchArray<int64_t> bounds;
};

struct Round {
  void operator()(const Task& task, int64_t begin, int64_t end) const {
    const auto* given = task.input<float>(kOverlapThreshold);
    const float threshold = given != nullptr ? *given : 0;
    if (std::isnan(threshold) || threshold < 0 || threshold > 1) {
      return task.Fail(Invalid("iou_threshold is ", threshold, ", expected 0 to 1"));
    }
    for (int64_t list = begin; list < end; ++list) {
      if (is_first) sifter->progress(task)[list] = {};
      if (!sifter->Resume(task, list, budget, threshold) && is_last) {
        return task.Fail(OverLimit("one class needs over ", kMostCost,
                                   " comparisons of boxes; raise score_threshold or lower "
                                   "max_output_boxes_per_class"));
      }
    }
  }

  std::shared_ptr<const Sifter> sifter;
  int64_t budget;
  bool is_first;
  bool is_last;
};

void AppendRounds(const Sifter& sifter, int64_t lists, const Environment& environment, Work& work) {
  const auto shared = std::make_shared<const Sifter>(sifter);
  // Candidate i meets at most min(i, most_kept) boxes.
  const int64_t most = sifter.most_kept;
  int64_t left = std::min(sifter.boxes * (kCandidateCost + most) - most * most / 2, kMostCost);
  for (int round = 0; left > 0; ++round) {
    const int64_t budget = std::min(kFirstBudget << (round / kRoundsPerDoubling), left);
    left -= budget;
    work.steps.push_back(
        environment.ParallelFor(lists, kComparisonNanoseconds * static_cast<double>(budget),
                                Round{shared, budget, round == 0, left == 0}));
  }
}

absl::StatusOr<Work> ResizeSuppress(const Node& node, const Environment& environment) {
  constexpr double kWriteNanoseconds = 0.5;
  Work work{.write_only_outputs = true};
  if (node.output()->count() == 0) {
    AppendListBoundsSteps({1, work}, 0, work);
    return work;
  }
  const Shape& scores = node.input_shape(kScores);
  const int64_t lists = scores[0] * scores[1];
  const int64_t boxes = scores[2];
  const int64_t most_kept = node.output()->count() / lists;
  SortSpec spec{.lists = lists, .length = boxes, .keep = boxes};
  spec.fill = [boxes](const Task& task, const SortBatch& batch, uint64_t* entries) {
    return FillCandidates(task, task.input<float>(kScores) + batch.list * boxes, batch, entries);
  };
  const Sifter sifter{.classes = scores[1],
                      .boxes = boxes,
                      .most_kept = most_kept,
                      .centred = node.attributes.Int("center_point_box") != 0,
                      .overlaps = ChooseOverlapTest(),
                      .sorted = AppendSortSteps(std::move(spec), environment, work),
                      .progress = {lists, work},
                      .kept_boxes = {lists * DivideRoundingUp(most_kept, BoxBlock::kSize), work},
                      .bounds = {lists + 1, work}};
  AppendRounds(sifter, lists, environment, work);
  AppendListBoundsSteps(sifter.bounds, lists, work);
  const auto write = [sifter](const Task& task, int64_t begin, int64_t end) {
    ForEachRowPart(begin, end, sifter.most_kept, [&](int64_t list, int64_t offset, int64_t count) {
      const std::span<const uint64_t> entries = sifter.sorted(task, list);
      int64_t* positions = task.output<int64_t>() + sifter.bounds(task)[list];
      const int64_t last = std::min(offset + count, sifter.progress(task)[list].kept);
      for (int64_t i = offset; i < last; ++i) {
        positions[i] = list * sifter.boxes + IndexOfEntry(entries[i]);
      }
      return true;
    });
  };
  work.steps.push_back(environment.ParallelFor(lists * most_kept, kWriteNanoseconds, write));
  return work;
}

}  // namespace

void AddSuppressionKernel(Registry& registry) {
  registry.Add({.op = "nnmux::Suppress", .resize = ResizeSuppress});
}

}  // namespace nnmux
