#pragma once

#include "kernels/dense/matrix.h"
#include "kernels/kernel.h"

namespace nnmux {

// Cuts `items` independent products of one size into tasks. They follow the output's rows as far as
// that is efficient, so that each thread finds its input where the layer before left it.
class ProductSplit {
 public:
  struct Block {
    int64_t item;
    Range rows;
    Range panels;
  };

  // Weights that are used for this many rows can come from memory, at about three bytes a cycle.
  static constexpr int64_t kRowsToHideMemory = 48;

  // What one product involves.
  struct Cost {
    double nanoseconds = 0;
    // A block should have this many rows, to repay the fetching of its panels.
    int64_t least_rows = 1;
  };
  static Cost PlainCost(const Panels& panels, int64_t rows);

  ProductSplit(const Panels& panels, int64_t items, int64_t rows, Cost cost,
               const Environment& environment);

  int64_t tasks() const { return split_.tasks; }
  bool splits_columns() const { return panel_blocks_ > 1; }
  // Of any block.
  int64_t most_rows() const { return (rows_.size() + row_blocks_ - 1) / row_blocks_; }

  template <typename Body>
  void ForEachBlock(const Task& task, const Body& body) const {
    for (int64_t at = split_.begin(task.index), end = split_.end(task.index); at < end; ++at) {
      body(BlockAt(at));
    }
  }

 private:
  Block BlockAt(int64_t index) const;

  Range rows_;
  Range panels_;
  int64_t row_blocks_ = 1;
  int64_t panel_blocks_ = 1;
  TaskSplit split_;
};

}  // namespace nnmux
