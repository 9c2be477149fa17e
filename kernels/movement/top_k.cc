// TopK. The result is always sorted, equal values keep their order, and NaN is the largest value.
#include "graph/ops/movement.h"
#include "kernels/movement/sort.h"

namespace nnmux {
namespace {

int64_t FirstOfList(const AroundAxis& data, int64_t list) {
  return list / data.inner * data.extent * data.inner + list % data.inner;
}

// Keys of up to 32 bits travel in the entries.
template <typename T>
void SortByPackedKeys(const AroundAxis& data, bool largest, SortSpec& spec) {
  const uint32_t flip = largest ? ~uint32_t{0} : 0;
  spec.fill = [=](const Task& task, const SortBatch& batch, uint64_t* entries) {
    const T* values = task.input<T>(0) + FirstOfList(data, batch.list);
    const int64_t stride = data.inner;
    const auto entry = [=](int64_t i) {
      return KeyedEntry(OrderKey(values[i * stride]) ^ flip, i);
    };
    if (stride != 1 || batch.bound == ~uint64_t{0}) {
      for (int64_t i = batch.begin; i < batch.end; ++i) entries[i - batch.begin] = entry(i);
      return batch.end - batch.begin;
    }
    // Negated, so that NaNs pass and are judged by their keys.
    const T bar = values[IndexOfEntry(batch.bound)];
    return largest ? FillPassing(
                         batch, [=](int64_t i) { return !(values[i] <= bar); }, entry, entries)
                   : FillPassing(
                         batch, [=](int64_t i) { return !(values[i] >= bar); }, entry, entries);
  };
}

void SortByLookup(ElementType type, const AroundAxis& data, bool largest, SortSpec& spec) {
  spec.less = [=, read = ChooseKeyReader(type)](const Task& task, int64_t list, uint64_t a,
                                                uint64_t b) {
    const int64_t first = FirstOfList(data, list);
    const uint64_t key_a = read(task.inputs[0], first + IndexOfEntry(a) * data.inner);
    const uint64_t key_b = read(task.inputs[0], first + IndexOfEntry(b) * data.inner);
    return key_a == key_b ? a < b : (key_a > key_b) == largest;
  };
  spec.comparison_nanoseconds *= 4;
}

absl::StatusOr<Work> ResizeTopK(const Node& node, const Environment& environment) {
  constexpr double kWriteNanoseconds = 4;
  const int axis = *AxisOf(node, -1);
  const AroundAxis data(node.input_shape(0), axis);
  const AroundAxis top(node.output_shape(), axis);
  const ElementType type = node.inputs[0]->type;
  const bool largest = node.attributes.Int("largest", 1) != 0;
  SortSpec spec{.lists = data.outer * data.inner, .length = data.extent, .keep = top.extent};
  VisitNativeType(type, [&]<typename T>(T) {
    if constexpr (sizeof(T) <= sizeof(uint32_t)) {
      SortByPackedKeys<T>(data, largest, spec);
    } else {
      SortByLookup(type, data, largest, spec);
    }
  });

  Work work{.write_only_outputs = true};
  const SortedLists sorted = AppendSortSteps(std::move(spec), environment, work);
  const auto size = static_cast<int64_t>(SizeOf(type));
  const auto write = [=](const Task& task, int64_t begin, int64_t end) {
    ForEachRowPart(begin, end, top.extent, [&](int64_t list, int64_t offset, int64_t count) {
      const std::span<const uint64_t> entries = sorted(task, list);
      const std::byte* values = task.input<std::byte>(0) + FirstOfList(data, list) * size;
      const int64_t first = FirstOfList(top, list);
      for (int64_t i = offset; i < offset + count; ++i) {
        const int64_t index = IndexOfEntry(entries[i]);
        const int64_t to = first + i * top.inner;
        CopyBytes(values + index * data.inner * size, size, task.output<std::byte>(0) + to * size);
        task.output<int64_t>(1)[to] = index;
      }
      return true;
    });
  };
  work.steps.push_back(environment.ParallelFor(node.output()->count(), kWriteNanoseconds, write));
  return work;
}

}  // namespace

void AddTopKKernel(Registry& registry) {
  registry.Add({.op = "TopK", .check = CheckNativeType, .resize = ResizeTopK});
}

}  // namespace nnmux
