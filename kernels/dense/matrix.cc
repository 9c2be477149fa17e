#include "kernels/dense/matrix.h"

#include "base/aligned_bytes.h"
#include "base/checked.h"
#include "kernels/dense/tile.h"

namespace nnmux {
namespace {

int64_t PanelVectors(const TileFunctions& tiles, int64_t depth, int64_t columns, bool narrow) {
  const int64_t vectors = std::max<int64_t>(DivideRoundingUp(columns, tiles.lanes), 1);
  // In floats. Every tile reads the whole panel, which must stay in the second-level cache.
  constexpr int64_t kLargestPanel = 128 << 10;
  if (narrow || depth * tiles.usual_vectors * tiles.lanes > kLargestPanel) {
    return std::min<int64_t>(vectors, 2);
  }
  if (vectors <= tiles.most_vectors) return vectors;
  // Equal panels beat full ones and a sliver: six vectors become 3 + 3, not 4 + 2.
  return DivideRoundingUp(vectors, DivideRoundingUp(vectors, tiles.usual_vectors));
}

}  // namespace

Panels::Panels(int64_t depth, int64_t columns, bool narrow)
    : depth_(depth), columns_(columns), tiles_(&BestTileFunctions()) {
  const int64_t vectors = PanelVectors(*tiles_, depth, columns, narrow);
  width_ = vectors * tiles_->lanes;
  tile_rows_ = tiles_->tile_rows[vectors];
}

Panels Panels::ForTallProducts(int64_t depth, int64_t columns, bool narrow) {
  // Adding the two halves of each sum costs about what it saves on this many steps.
  constexpr int64_t kLeastDepth = 12;
  Panels panels(depth, columns, narrow);
  const PairedTile tile = BestPairedTile(columns);
  if (tile.multiply != nullptr && depth >= kLeastDepth && depth % 2 == 0 &&
      panels.all().size() == 1) {
    panels.multiply_pairs_ = tile.multiply;
    panels.tile_rows_ = tile.rows;
  }
  return panels;
}

int64_t Panels::size() const {
  return RoundUp(depth_ * RoundUp(columns_, tiles_->lanes), kAlignment / sizeof(float));
}

double Panels::Nanoseconds(int64_t rows) const {
  // Two multiply-adds a cycle; storing a sum or fetching a weight costs several.
  constexpr double kMultiplyAdd = 1.0 / 6;
  constexpr double kPerOutput = 0.8;
  constexpr double kPerCacheLine = 1;
  const auto vectors = static_cast<double>(DivideRoundingUp(columns_, tiles_->lanes));
  const double per_row = vectors * (static_cast<double>(depth_) * kMultiplyAdd + kPerOutput);
  return static_cast<double>(rows) * per_row +
         static_cast<double>(size()) * sizeof(float) / kAlignment * kPerCacheLine;
}

void Panels::PackPairs(MatrixView matrix, Range rows, float* packed) const {
  const int64_t width = RoundUp(columns_, tiles_->lanes / 2);
  for (int64_t column = 0; column < width; ++column) {
    // Padding columns are zeros.
    constexpr float kZero = 0;
    const float* from = column < columns_ ? matrix.data + column * matrix.column_stride : &kZero;
    const int64_t step = column < columns_ ? matrix.row_stride : 0;
    for (int64_t row = rows.begin; row < rows.end; row += 2, from += 2 * step) {
      float* to = packed + row * width + 2 * column;
      to[0] = from[0];
      to[1] = from[step];
    }
  }
}

void Panels::Pack(MatrixView matrix, Range rows, Range panels, float* packed) const {
  if (rows.size() == 0 || panels.size() == 0) return;
  if (multiply_pairs_ != nullptr) return PackPairs(matrix, rows, packed);
  for (int64_t panel = panels.begin; panel < panels.end; ++panel) {
    const Range columns = ColumnsOf({panel, panel + 1});
    MatrixView part = matrix;
    part.data += columns.begin * matrix.column_stride;
    tiles_->pack(
        part, rows.size(), columns.size(),
        packed + columns.begin * depth_ + rows.begin * RoundUp(columns.size(), tiles_->lanes));
  }
}

void Panels::Multiply(const Product& product, Range panels) const {
  if (product.rows == 0) return;
  const DepthRun whole{.length = static_cast<int32_t>(depth_)};
  const auto runs = product.depth_runs.empty() ? std::span(&whole, 1) : product.depth_runs;
  for (int64_t panel = panels.begin; panel < panels.end; ++panel) {
    const Range columns = ColumnsOf({panel, panel + 1});
    const float* data = product.right + columns.begin * depth_;
    const float* upcoming =
        columns.end < columns_ ? data + width_ * depth_ : product.right + size();
    if (panel + 1 == panels.end && product.upcoming != nullptr) upcoming = product.upcoming;
    const auto multiply = multiply_pairs_ != nullptr ? multiply_pairs_ : tiles_->multiply;
    multiply(product, {data, depth_, columns, upcoming, runs});
  }
}

}  // namespace nnmux
