// What kernels/dense/matrix.cc needs from each instruction set.
#pragma once

#include <array>

#include "kernels/dense/matrix.h"

namespace nnmux {

// One panel of a packed matrix.
struct Panel {
  const float* data = nullptr;
  int64_t depth = 0;
  Range columns;
  // What to fetch into the cache meanwhile: the panel that comes next.
  const float* upcoming = nullptr;
  // The product's, or else one for the whole depth.
  std::span<const DepthRun> runs;
};

struct TileFunctions {
  static constexpr int kMostVectors = 4;

  int lanes = 0;
  // The width in vectors of the panels that wide matrices are cut into, and of the widest.
  int usual_vectors = 0;
  int most_vectors = 0;
  // By a panel's width in vectors.
  std::array<int, kMostVectors + 1> tile_rows;

  void (*multiply)(const Product& product, const Panel& panel) = nullptr;
  // Copies a [rows, columns] matrix to rows of whole vectors, padded with zeros.
  void (*pack)(MatrixView matrix, int64_t rows, int64_t columns, float* packed) = nullptr;
};

const TileFunctions& BestTileFunctions();

// For a matrix of one narrow panel and an even depth, packed as [depth / 2][column][2] with the
// columns padded to half vectors. It takes no offsets of any kind.
struct PairedTile {
  int rows = 0;
  // Null if there is none for so many columns.
  void (*multiply)(const Product& product, const Panel& panel) = nullptr;
};

PairedTile BestPairedTile(int64_t columns);

}  // namespace nnmux
