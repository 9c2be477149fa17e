// Broadcasting for loops that know only plain arrays. The output is cut into blocks that fit the L1
// cache, and an input that repeats within a block is written out into a buffer. A scalar or a
// per-channel vector is the same in every block, so a task writes it out only once.
#pragma once

#include <array>
#include <span>
#include <vector>

#include "graph/graph.h"

namespace nnmux {

class BroadcastGrid {
 public:
  // How far Spread() may write past a block.
  static constexpr size_t kSlackBytes = kAlignment;

  struct Block {
    int64_t start;  // In the output's elements.
    int64_t count;
    std::array<int64_t, kMaxRank> position;  // On the axes up to the one that blocks cut.
  };

  // `output` has elements, and each of `inputs` broadcasts to it or has just one.
  BroadcastGrid(const Shape& output, const Values& inputs, int64_t most_block_elements);

  int64_t blocks() const { return blocks_; }
  // The elements of the largest block.
  int64_t block_elements() const { return rows_ * row_elements_; }
  Block BlockAt(int64_t index) const;

  // The element of `input` that the block starts with. Blocks with the same start have the same
  // content, as far as the shorter goes.
  int64_t StartIn(size_t input, const Block& block) const;
  // Whether a block needs Spread(), since its elements are not adjacent in `input`.
  bool Repeats(size_t input) const { return inputs_[input].repeats; }
  // Writes out the block's elements of `input`, the first of which is at `from`.
  void Spread(size_t input, const Block& block, const std::byte* from, std::byte* to) const;

  struct Axis {
    int64_t extent;
    int64_t stride;  // In elements; 0 repeats.
  };
  // Writes rows.extent * columns.extent elements. columns.stride is 0 or 1.
  using SpreadFunction = void (*)(const void* from, Axis rows, Axis columns, void* to);

 private:
  struct Input {
    Ints strides;  // For each of extents_.
    // The axes within one block, merged where possible. The first has the extent for one row.
    std::vector<Axis> within;
    bool repeats;
    size_t element_size;
    SpreadFunction spread;
  };

  void MergeAxes(const Shape& output, const Values& inputs);
  static std::byte* SpreadAxes(const Input& input, Axis first, std::span<const Axis> rest,
                               const std::byte* from, std::byte* to);

  Ints extents_;
  std::vector<Input> inputs_;
  // A block is up to `rows_` steps along `cut_axis_`, each of `row_elements_`.
  size_t cut_axis_ = 0;
  int64_t rows_ = 1;
  int64_t row_elements_ = 1;
  int64_t cuts_ = 1;
  int64_t blocks_ = 1;
};

// For elements of 1, 2, 4 or 8 bytes.
BroadcastGrid::SpreadFunction FindSpreadFunction(size_t element_size);

}  // namespace nnmux
