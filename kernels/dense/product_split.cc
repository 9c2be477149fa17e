#include "kernels/dense/product_split.h"

#include "base/checked.h"

namespace nnmux {

ProductSplit::Cost ProductSplit::PlainCost(const Panels& panels, int64_t rows) {
  // In floats. Weights up to this size stay in the second-level cache from task to task.
  constexpr int64_t kCachedWeights = 64 << 10;
  return {panels.Nanoseconds(rows),
          panels.size() <= kCachedWeights ? 2 * panels.tile_rows() : kRowsToHideMemory};
}

ProductSplit::ProductSplit(const Panels& panels, int64_t items, int64_t rows, Cost cost,
                           const Environment& environment)
    : rows_{0, rows}, panels_(panels.all()) {
  const int64_t threads = environment.threads;
  const int64_t tasks = environment.TaskCount(cost.nanoseconds * static_cast<double>(items));
  const int64_t blocks = DivideRoundingUp(tasks, items);
  row_blocks_ = std::clamp<int64_t>(rows / cost.least_rows, 1, blocks);
  if (row_blocks_ > threads) row_blocks_ -= row_blocks_ % threads;
  panel_blocks_ = std::min(DivideRoundingUp(blocks, row_blocks_), panels_.size());

  // With too few panels, tasks may be twice as long as usual, but no thread may be left idle.
  const int64_t least_blocks = std::max(DivideRoundingUp(blocks, 2), std::min(blocks, threads));
  row_blocks_ = std::clamp(DivideRoundingUp(least_blocks, panel_blocks_), row_blocks_, rows);
  const int64_t units = items * row_blocks_ * panel_blocks_;
  split_ = {units, blocks > 1 ? units : tasks};
}

ProductSplit::Block ProductSplit::BlockAt(int64_t index) const {
  if (row_blocks_ * panel_blocks_ == 1) return {index, rows_, panels_};
  const int64_t row_block = index / panel_blocks_;
  return {row_block / row_blocks_, rows_.Part(row_block % row_blocks_, row_blocks_),
          panels_.Part(index % panel_blocks_, panel_blocks_)};
}

}  // namespace nnmux
