#include "kernels/dense/product_split.h"

#include "base/checked.h"

namespace nnmux {
namespace {

// In floats. Weights up to this size stay in the second-level cache from task to task.
constexpr int64_t kCachedWeights = 64 << 10;
// And so does, mostly, a left operand of this size.
constexpr int64_t kCachedRows = 256 << 10;

}  // namespace

ProductSplit::ProductSplit(const Panels& panels, int64_t items, int64_t rows,
                           const Environment& environment, double extra_nanoseconds)
    : rows_{0, rows}, panels_(panels.all()) {
  const double nanoseconds =
      panels.Nanoseconds(rows) + extra_nanoseconds * static_cast<double>(rows);
  const int64_t tasks = environment.TaskCount(nanoseconds * static_cast<double>(items));
  const int64_t blocks = DivideRoundingUp(tasks, items);
  const int64_t tiles = DivideRoundingUp(rows, panels.tile_rows());

  if (panels.size() <= kCachedWeights && rows >= panels.columns() / 2) {
    // Each thread keeps its own rows, which the layer before left in its cache.
    row_blocks_ = std::min(blocks, tiles);
    panel_blocks_ = std::min(DivideRoundingUp(blocks, row_blocks_), panels_.size());
  } else {
    // A panel is used for as many rows as a task has time for, so that it is seldom fetched. Such
    // tasks may be up to half as long again as the usual.
    panel_blocks_ = std::min(blocks, panels_.size());
    row_blocks_ = std::min((blocks + panel_blocks_ / 2) / panel_blocks_, tiles);
    const bool uneven = panel_blocks_ * row_blocks_ % environment.threads != 0;
    if (uneven && panel_blocks_ < blocks && panel_blocks_ < 4 * int64_t{environment.threads}) {
      row_blocks_ = std::min(RoundUp(row_blocks_, environment.threads), tiles);
    }
    panel_major_ = rows * panels.depth() <= kCachedRows && rows < panels.columns();
  }
  const int64_t units = items * row_blocks_ * panel_blocks_;
  split_ = {units, blocks > 1 ? units : tasks};
}

ProductSplit::Block ProductSplit::BlockAt(int64_t index) const {
  const int64_t inner = panel_major_ ? row_blocks_ : panel_blocks_;
  const int64_t outer = panel_major_ ? panel_blocks_ : row_blocks_;
  if (inner * outer == 1) return {index, rows_, panels_};
  const int64_t fast = index % inner;
  const int64_t slow = index / inner % outer;
  return {index / inner / outer, rows_.Part(panel_major_ ? fast : slow, row_blocks_),
          panels_.Part(panel_major_ ? slow : fast, panel_blocks_)};
}

}  // namespace nnmux
