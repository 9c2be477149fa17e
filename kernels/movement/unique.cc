// nnmux::Unique. Slices compare element by element, and all NaNs count as one value.
#include <compare>

#include "graph/ops/movement.h"
#include "kernels/movement/sort.h"

namespace nnmux {
namespace {

enum Output : size_t { kFirsts, kCount, kInverse, kOccurrences };

struct SliceOrder {
  std::strong_ordering operator()(const Task& task, int64_t a, int64_t b) const {
    for (int64_t outer = 0; outer < data.outer && data.inner > 0; ++outer) {
      for (int64_t i = 0; i < data.inner; ++i) {
        const int64_t first = outer * data.extent * data.inner + i;
        const std::strong_ordering order = read(task.inputs[0], first + a * data.inner) <=>
                                           read(task.inputs[0], first + b * data.inner);
        if (std::is_neq(order)) return order;
      }
    }
    return std::strong_ordering::equal;
  }

  AroundAxis data;
  KeyReader read;
};

// SliceOrder for slices of one element, without its loops and calls. Equal ones keep their order.
template <typename T>
bool ElementComesFirst(const Task& task, int64_t /*list*/, uint64_t a, uint64_t b) {
  const auto first = OrderKey(task.input<T>(0)[IndexOfEntry(a)]);
  const auto second = OrderKey(task.input<T>(0)[IndexOfEntry(b)]);
  return first == second ? a < b : first < second;
}

// Gives the next number to the distinct slice that first stands at `at`.
void Number(const Task& task, int64_t at) {
  const int64_t number = (*task.output<int64_t>(kCount))++;
  task.output<int64_t>(kFirsts)[number] = at;
  task.output<int64_t>(kInverse)[at] = number;
  task.output<int64_t>(kOccurrences)[number] = 0;
}

absl::StatusOr<Work> ResizeUnique(const Node& node, const Environment& environment) {
  constexpr double kRandomAccessNanoseconds = 10;
  const SliceOrder compare{{node.input_shape(0), static_cast<size_t>(*AxisOf(node))},
                           ChooseKeyReader(node.inputs[0]->type)};
  const int64_t slices = compare.data.extent;
  const bool by_value = node.attributes.Int("sorted", 1) != 0;
  Work work;
  work.steps.push_back({1, [](const Task& task) { *task.output<int64_t>(kCount) = 0; }});
  if (slices == 0) return work;

  SortSpec spec{.length = slices, .keep = slices};
  spec.less = [compare](const Task& task, int64_t, uint64_t a, uint64_t b) {
    const std::strong_ordering order = compare(task, IndexOfEntry(a), IndexOfEntry(b));
    return std::is_eq(order) ? a < b : std::is_lt(order);
  };
  if (compare.data.outer * compare.data.inner == 1 && node.inputs[0]->type != ElementType::kBool) {
    VisitNativeType(node.inputs[0]->type, [&]<typename T>(T) { spec.less = ElementComesFirst<T>; });
  }
  const double nanoseconds =
      kRandomAccessNanoseconds + 3 * static_cast<double>(compare.data.outer * compare.data.inner);
  spec.comparison_nanoseconds = nanoseconds;
  const SortedLists sorted = AppendSortSteps(std::move(spec), environment, work);

  // For each slice, where its value first stands.
  const ScratchArray<int64_t> leaders(slices, work);
  const auto group = [=](const Task& task, int64_t begin, int64_t end) {
    const std::span<const uint64_t> order = sorted(task, 0);
    for (int64_t rank = begin; rank < end; ++rank) {
      const int64_t at = IndexOfEntry(order[rank]);
      const bool leads = rank == 0 || std::is_neq(compare(task, IndexOfEntry(order[rank - 1]), at));
      leaders(task)[at] = leads ? at : leaders(task)[order[rank - 1]];
      if (leads && by_value) Number(task, at);
    }
  };
  AppendSerialSteps(slices, nanoseconds, group, work);
  const auto tally = [=](const Task& task, int64_t begin, int64_t end) {
    auto* inverse = task.output<int64_t>(kInverse);
    for (int64_t at = begin; at < end; ++at) {
      const int64_t leader = leaders(task)[at];
      if (leader == at && !by_value) Number(task, at);
      inverse[at] = inverse[leader];
      ++task.output<int64_t>(kOccurrences)[inverse[at]];
    }
  };
  AppendSerialSteps(slices, kRandomAccessNanoseconds, tally, work);
  return work;
}

}  // namespace

void AddUniqueKernel(Registry& registry) {
  registry.Add({.op = "nnmux::Unique", .check = CheckNativeType, .resize = ResizeUnique});
}

}  // namespace nnmux
