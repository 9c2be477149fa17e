#pragma once

#include "kernels/dense/matrix.h"
#include "kernels/kernel.h"

namespace nnmux {

// Cuts `items` independent products of one size into tasks.
class ProductSplit {
 public:
  struct Block {
    int64_t item;
    Range rows;
    Range panels;
  };

  // `extra_nanoseconds` is what each row costs besides the product.
  ProductSplit(const Panels& panels, int64_t items, int64_t rows, const Environment& environment,
               double extra_nanoseconds = 0);

  int64_t tasks() const { return split_.tasks; }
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
  // Whether neighbouring blocks share panels, and not rows.
  bool panel_major_ = false;
  TaskSplit split_;
};

}  // namespace nnmux
