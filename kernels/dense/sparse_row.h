// The product of one row and a packed matrix, which reads no weights for the row's zeros. Such a
// product only waits for its weights, and after a Relu half of the row or more is zeros.
#pragma once

#include "kernels/dense/matrix.h"

namespace nnmux {

class SparseRow {
 public:
  // Whether a matrix is worth it. It must also be finite, since 0 times anything else is NaN.
  static bool Suits(const Panels& panels);
  static bool AreFinite(std::span<const float> packed);

  // `panels` are not those for tall products.
  explicit SparseRow(const Panels& panels);

  size_t local_bytes() const;
  // As Panels::Multiply, for a product of one row and without offsets or runs. The row may change
  // meanwhile.
  void Multiply(const Product& product, Range panels, void* local) const;

 private:
  Panels panels_;
  void (*multiply_)(const Panels& matrix, const Product& product, Range panels, void* local);
};

}  // namespace nnmux
