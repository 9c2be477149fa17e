// The float32 matrix product that convolutions, MatMul, attention and recurrent layers share.
//
// The right operand is packed into panels of a few vectors' width, each of which holds its columns
// row after row. A register tile then multiplies a few rows of the left operand, read in place, by
// one panel over the whole depth, so each output is written once and never read.
//
//   const Panels panels(depth, columns);
//   panels.Pack({weights, row_stride, column_stride}, packed);  // packed: panels.size() floats
//   panels.Multiply({.rows = m, .left = {x, depth}, .right = packed, .output = {y, columns}});
#pragma once

#include <algorithm>
#include <cstdint>
#include <span>

#include "graph/ops/activation.h"

namespace nnmux {

// Element (row, column) is data[row * row_stride + column * column_stride].
struct MatrixView {
  const float* data = nullptr;
  int64_t row_stride = 0;
  int64_t column_stride = 1;
};

struct Range {
  int64_t size() const { return end - begin; }
  // Part `index` of `count` nearly equal ones.
  Range Part(int64_t index, int64_t count) const {
    return {begin + size() * index / count, begin + size() * (index + 1) / count};
  }

  int64_t begin = 0;
  int64_t end = 0;
};

// Where the rows of a matrix start: `stride` apart, or else at `offsets`.
template <typename T>
struct Rows {
  int64_t offset(int64_t row) const { return offsets != nullptr ? offsets[row] : row * stride; }

  T* data = nullptr;
  int64_t stride = 0;
  const int32_t* offsets = nullptr;
};

// A part of the depth whose left operand is contiguous.
struct DepthRun {
  // From the start of a row of the left operand.
  int32_t offset = 0;
  // Of the right operand.
  int32_t first_row = 0;
  int32_t length = 0;
};

// output = activation(left * right + bias + residual)
struct Product {
  int64_t rows = 0;
  Rows<const float> left;
  // Optional. Where each element of a row of `left` lies, from the row's start.
  const int32_t* depth_offsets = nullptr;
  // Optional, instead of those. The only parts of the depth that are multiplied.
  std::span<const DepthRun> depth_runs;
  // As Panels::Pack left it.
  const float* right = nullptr;
  Rows<float> output;
  // Optional. One for each column.
  const float* bias = nullptr;
  // Optional. Laid out as the output, which it may be.
  const float* residual = nullptr;
  Activation activation;
  // Optional. What this thread will multiply by next, if not the panel that follows in memory.
  const float* upcoming = nullptr;
};

// The packed form of a [depth, columns] matrix, for the instruction set in use when this was made.
// Nothing here allocates.
class Panels {
 public:
  // Narrow panels are a little slower, but can be shared among more tasks.
  Panels(int64_t depth, int64_t columns, bool narrow = false);
  // Faster where there are few columns, but only for products of many rows that use no offsets,
  // and a matrix that is packed all at once.
  static Panels ForTallProducts(int64_t depth, int64_t columns, bool narrow = false);

  int64_t depth() const { return depth_; }
  int64_t columns() const { return columns_; }
  Range all() const { return {0, (columns_ + width_ - 1) / width_}; }
  // The columns of `panels`.
  Range ColumnsOf(Range panels) const {
    return {panels.begin * width_, std::min(panels.end * width_, columns_)};
  }
  // In floats; a whole number of cache lines. The packed matrix must start on one.
  int64_t size() const;
  // How many rows a tile has. Products of fewer are slower for each row.
  int64_t tile_rows() const { return tile_rows_; }
  // An estimate, for Environment::TaskCount, of Multiply over all panels.
  double Nanoseconds(int64_t rows) const;

  void Pack(MatrixView matrix, float* packed) const { Pack(matrix, {0, depth_}, all(), packed); }
  // Packs only the `rows` of some `panels`. Row 0 of `matrix` is row `rows.begin`.
  void Pack(MatrixView matrix, Range rows, Range panels, float* packed) const;

  void Multiply(const Product& product) const { Multiply(product, all()); }
  // Computes only the columns of `panels`. The product's pointers are still those of column 0.
  void Multiply(const Product& product, Range panels) const;

 private:
  void PackPairs(MatrixView matrix, Range rows, float* packed) const;

  int64_t depth_;
  int64_t columns_;
  const struct TileFunctions* tiles_;
  int64_t width_;
  int64_t tile_rows_;
  void (*multiply_pairs_)(const Product& product, const struct Panel& panel) = nullptr;
};

}  // namespace nnmux
