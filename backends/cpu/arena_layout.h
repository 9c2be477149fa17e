#pragma once

#include <cstddef>
#include <map>
#include <set>
#include <utility>

namespace nnmux {

// Assigns offsets in one block of memory to a sequence of allocations and releases, best fit first.
// All offsets are multiples of kAlignment.
class ArenaLayout {
 public:
  size_t Allocate(size_t bytes);
  // `bytes` as given to Allocate().
  void Release(size_t offset, size_t bytes);

  // The size that the block needs.
  size_t size() const { return size_; }

 private:
  void AddGap(size_t offset, size_t bytes);
  void RemoveGap(size_t offset, size_t bytes);

  std::map<size_t, size_t> gap_size_by_offset_;
  std::set<std::pair<size_t, size_t>> gaps_by_size_;
  size_t size_ = 0;
};

}  // namespace nnmux
