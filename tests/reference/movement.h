// The movement operators, one element at a time. Arguments are valid, and axes count from the
// front.
#pragma once

#include <optional>
#include <string_view>
#include <vector>

#include "graph/tensor.h"

namespace nnmux::reference {

Tensor Transpose(const Tensor& input, const Ints& permutation);
// Along each axis, shape[axis] elements from first[axis] on, steps[axis] apart.
Tensor Slice(const Tensor& input, const Ints& first, const Ints& steps, const Shape& shape);
Tensor Concat(const std::vector<Tensor>& inputs, int axis);
// Tile, and Expand at equal rank.
Tensor Repeat(const Tensor& input, const Shape& shape);
Tensor Pad(const Tensor& input, const Ints& pads, std::string_view mode, const Tensor& value);

Tensor Gather(const Tensor& data, const Tensor& indices, int axis);
Tensor GatherElements(const Tensor& data, const Tensor& indices, int axis);
Tensor GatherNd(const Tensor& data, const Tensor& indices, int batch_axes);
// These take float32.
Tensor ScatterElements(const Tensor& data, const Tensor& indices, const Tensor& updates, int axis,
                       std::string_view reduction);
Tensor ScatterNd(const Tensor& data, const Tensor& indices, const Tensor& updates,
                 std::string_view reduction);

// The indices alone.
Tensor TopK(const Tensor& input, int64_t k, int axis, bool largest);
Tensor NonZero(const Tensor& input);
// Of a list: the first places, the inverse and the counts.
std::vector<Tensor> Unique(const Tensor& input, bool sorted);
// Boxes are [top, left, bottom, right].
Tensor NonMaxSuppression(const Tensor& boxes, const Tensor& scores, int64_t most,
                         float iou_threshold, float score_threshold);

}  // namespace nnmux::reference
