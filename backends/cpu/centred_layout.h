#pragma once

#include <cstddef>
#include <set>
#include <utility>
#include <vector>

namespace nnmux {

// An arena's layout for threads that share each step. Blocks take turns in a few slots, each block
// in the middle of its slot. Threads divide a tensor in order, so the first half of them never
// writes memory that the second half has used. Otherwise each write has to take a line from
// another core's cache, which cost convolutional networks 10-20% on two cores with no cache in
// common.
class CentredLayout {
 public:
  // Blocks are numbered from 0, in the order of these calls.
  size_t Allocate(size_t bytes);
  void Release(size_t block);

  // The size that the arena needs.
  size_t size() const;
  // Of each block. All are multiples of kAlignment.
  std::vector<size_t> Offsets() const;

 private:
  // Sizes count cache lines.
  struct Block {
    size_t slot;
    size_t lines;
  };

  std::vector<Block> blocks_;
  std::vector<size_t> slot_lines_;
  // By size and then by number.
  std::set<std::pair<size_t, size_t>> free_slots_;
};

}  // namespace nnmux
