#pragma once

#include <memory>

#include "base/aligned_bytes.h"
#include "kernels/dense/matrix.h"
#include "kernels/kernel.h"

namespace nnmux {

// Reserves `floats` of the work's scratch memory, and returns their offset in floats.
int64_t ReserveFloats(Work& work, int64_t floats);

// W or R as packed right operands. The tensor is read as `count` matrices of [columns, depth].
class RecurrentWeights {
 public:
  // Packs a constant, of rank 3, once.
  static absl::StatusOr<RecurrentWeights> OfConstant(const Tensor& weights, int64_t count);
  // Adds to `work` a step that packs input `position` into the scratch memory.
  static RecurrentWeights OfInput(const Node& node, size_t position, int64_t count,
                                  const Environment& environment, Work& work);

  const Panels& panels() const { return panels_; }
  const float* Matrix(const Task& task, int64_t index) const {
    const float* first = bytes_ ? bytes_->data<float>() : task.scratch<float>() + scratch_offset_;
    return first + index * panels_.size();
  }
  size_t packed_bytes() const { return bytes_ ? bytes_->size() : 0; }

 private:
  RecurrentWeights(const Shape& shape, int64_t count)
      : panels_(shape[2], shape[0] * shape[1] / count) {}

  Panels panels_;
  std::shared_ptr<const AlignedBytes> bytes_;
  int64_t scratch_offset_ = 0;
};

}  // namespace nnmux
