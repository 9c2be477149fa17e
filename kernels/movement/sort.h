// A merge sort in short tasks, which allocates nothing while it runs.
#pragma once

#include <bit>
#include <cmath>
#include <functional>
#include <span>

#include "kernels/movement/movement.h"

namespace nnmux {

// An unsigned number that orders as `value` does. The two zeros are equal, and all NaNs are equal
// and above everything else, so that comparing keys is a strict weak order.
template <typename T>
auto OrderKey(T value) {
  using Key = std::conditional_t<sizeof(T) == 8, uint64_t, uint32_t>;
  constexpr Key kSign = Key{1} << (8 * sizeof(Key) - 1);
  if constexpr (std::is_floating_point_v<T>) {
    const auto bits = std::bit_cast<Key>(value);
    const Key magnitude = bits & ~kSign;
    return std::isnan(value) ? ~Key{0} : bits == magnitude ? kSign + magnitude : kSign - magnitude;
  } else {
    return static_cast<Key>(static_cast<Key>(value) ^ (std::is_signed_v<T> ? kSign : 0));
  }
}

// The OrderKey of element `at` of a tensor of some native type.
using KeyReader = uint64_t (*)(const void* data, int64_t at);
KeyReader ChooseKeyReader(ElementType type);

// Entries that order by a key and then by an index. No tensor has an index past 32 bits.
inline uint64_t KeyedEntry(uint32_t key, int64_t index) {
  return uint64_t{key} << 32 | static_cast<uint64_t>(index);
}
inline int64_t IndexOfEntry(uint64_t entry) { return static_cast<uint32_t>(entry); }

// The places [begin, end) of a list. Entries that sort after `bound` would be dropped anyway.
struct SortBatch {
  int64_t list;
  int64_t begin;
  int64_t end;
  uint64_t bound;
};

// Writes entry(i) for the places of `batch` where passes(i), and returns how many. It is fastest
// when few pass: the compiler vectorises the test that skips whole groups.
template <typename Passes, typename Entry>
int64_t FillPassing(const SortBatch& batch, Passes passes, Entry entry, uint64_t* entries) {
  constexpr int kGroup = 16;
  int64_t count = 0;
  for (int64_t at = batch.begin, end = batch.end; at < end; at += kGroup) {
    if (at + kGroup <= end) {
      int passing = 0;
      for (int i = 0; i < kGroup; ++i) passing += passes(at + i) ? 1 : 0;
      if (passing == 0) continue;
    }
    for (int64_t i = at; i < std::min(at + kGroup, end); ++i) {
      entries[count] = entry(i);
      count += passes(i) ? 1 : 0;
    }
  }
  return count;
}

// Sorts `lists` lists of at most `length` entries, and keeps the first `keep` of each. All three
// are positive.
struct SortSpec {
  int64_t lists = 1;
  int64_t length = 1;
  int64_t keep = 1;
  // Writes at most one entry for each place of the batch, and returns how many. Null makes each
  // place its own entry.
  std::function<int64_t(const Task&, const SortBatch& batch, uint64_t* entries)> fill;
  // A strict weak order that reads only private memory. Null compares entries as numbers.
  std::function<bool(const Task&, int64_t list, uint64_t a, uint64_t b)> less;
  double comparison_nanoseconds = 4;  // Mostly mispredicted branches.
};

// Where later steps of the node find the result, which they may change.
struct SortedLists {
  std::span<uint64_t> operator()(const Task& task, int64_t list) const {
    return {entries(task) + list * stride, static_cast<size_t>(counts(task)[list])};
  }

  ScratchArray<uint64_t> entries;
  ScratchArray<int64_t> counts;
  int64_t stride = 0;
};

SortedLists AppendSortSteps(SortSpec spec, const Environment& environment, Work& work);

}  // namespace nnmux
