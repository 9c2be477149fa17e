// TopK. The result is always sorted, equal values keep their order, and NaN is the largest value.
#include "graph/ops/movement.h"
#include "kernels/movement/sort.h"

namespace nnmux {
namespace {

int64_t FirstOfList(const AroundAxis& data, int64_t list) {
  return list / data.inner * data.extent * data.inner + list % data.inner;
}

void WriteResult(const Task& task, const std::byte* value, int64_t size, int64_t place,
                 int64_t to) {
  CopyBytes(value, size, task.output<std::byte>(0) + to * size);
  task.output<int64_t>(1)[to] = place;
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

// Up to this many are kept by insertion, from lists that one task can search in any order.
constexpr int64_t kFew = 8;
constexpr int64_t kLongestListForFew = 1 << 14;

// Finds the places of the first `keep` <= kFew of a list, in order. Whatever a client does to the
// values meanwhile, the places are in the list.
template <typename T>
void SelectFew(const void* list, const AroundAxis& data, int64_t keep, bool largest,
               int64_t* places) {
  using Key = decltype(OrderKey(T()));
  const T* values = static_cast<const T*>(list);
  const int64_t length = data.extent;
  const int64_t stride = data.inner;
  const Key flip = largest ? ~Key{0} : 0;
  const auto key_at = [=](int64_t i) -> Key { return OrderKey(values[i * stride]) ^ flip; };
  if (keep == 1) {
    // Two plain loops are quicker than one whose branch cannot be predicted.
    Key least = ~Key{0};
    for (int64_t i = 0; i < length; ++i) least = std::min(least, key_at(i));
    int64_t place = 0;
    while (place + 1 < length && key_at(place) != least) ++place;
    places[0] = place;
    return;
  }
  Key keys[kFew];
  const auto insert = [&](int64_t at, int64_t place, Key key) {
    for (; at > 0 && key < keys[at - 1]; --at) {
      keys[at] = keys[at - 1];
      places[at] = places[at - 1];
    }
    keys[at] = key;
    places[at] = place;
  };
  for (int64_t i = 0; i < keep; ++i) insert(i, i, key_at(i));
  for (int64_t i = keep; i < length; ++i) {
    if (const Key key = key_at(i); key < keys[keep - 1]) [[unlikely]]
      insert(keep - 1, i, key);
  }
}

Work KeepFew(ElementType type, const AroundAxis& data, const AroundAxis& top, bool largest,
             const Environment& environment) {
  decltype(&SelectFew<float>) select = nullptr;
  VisitNativeType(type, [&]<typename T>(T) { select = SelectFew<T>; });
  const auto size = static_cast<int64_t>(SizeOf(type));
  const auto nanoseconds = static_cast<double>(2 * data.extent + 50 * top.extent);
  return Work::Streaming(environment.ParallelFor(
      data.outer * data.inner, nanoseconds, [=](const Task& task, int64_t begin, int64_t end) {
        for (int64_t list = begin; list < end; ++list) {
          const std::byte* values = task.input<std::byte>(0) + FirstOfList(data, list) * size;
          int64_t places[kFew];
          select(values, data, top.extent, largest, places);
          for (int64_t i = 0, to = FirstOfList(top, list); i < top.extent; ++i, to += top.inner) {
            WriteResult(task, values + places[i] * data.inner * size, size, places[i], to);
          }
        }
      }));
}

absl::StatusOr<Work> ResizeTopK(const Node& node, const Environment& environment) {
  constexpr double kWriteNanoseconds = 4;
  const int axis = *AxisOf(node, -1);
  const AroundAxis data(node.input_shape(0), axis);
  const AroundAxis top(node.output_shape(), axis);
  const ElementType type = node.inputs[0]->type;
  const bool largest = node.attributes.Int("largest", 1) != 0;
  // The sort skips through long lists of narrow keys in vectors.
  constexpr int64_t kLongestNarrowList = 512;
  const bool skips = SizeOf(type) <= sizeof(uint32_t) && data.inner == 1;
  if (top.extent <= kFew && data.extent <= (skips ? kLongestNarrowList : kLongestListForFew)) {
    return KeepFew(type, data, top, largest, environment);
  }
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
        WriteResult(task, values + index * data.inner * size, size, index, first + i * top.inner);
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
