#include "kernels/math/broadcast.h"

#include <algorithm>

#include "base/checked.h"

namespace nnmux {
namespace {

// Blocks of a multiple of this many elements end on a whole vector.
constexpr int64_t kWidestVector = 16;

// The strides of `input` on the axes of an output of `rank`.
Ints BroadcastStrides(const Value& input, size_t rank) {
  Ints strides(rank);
  int64_t stride = 1;
  for (size_t back = 1; back <= std::min<size_t>(rank, input.rank()); ++back) {
    const int64_t extent = (*input.shape)[input.rank() - back];
    strides[rank - back] = extent == 1 ? 0 : stride;
    stride *= extent;
  }
  return strides;
}

}  // namespace

BroadcastGrid::BroadcastGrid(const Shape& output, const Values& inputs,
                             int64_t most_block_elements) {
  MergeAxes(output, inputs);
  cut_axis_ = extents_.size() - 1;
  while (cut_axis_ > 0 && row_elements_ * extents_[cut_axis_] <= most_block_elements) {
    row_elements_ *= extents_[cut_axis_--];
  }
  rows_ = most_block_elements / row_elements_;
  if (rows_ > kWidestVector) rows_ -= rows_ % kWidestVector;
  rows_ = std::min(rows_, extents_[cut_axis_]);
  cuts_ = DivideRoundingUp(extents_[cut_axis_], rows_);
  blocks_ = ElementCount(std::span(extents_).first(cut_axis_)) * cuts_;

  for (size_t index = 0; index < inputs.size(); ++index) {
    Input& input = inputs_[index];
    input.within = {{1, input.strides[cut_axis_]}};
    for (size_t axis = cut_axis_ + 1; axis < extents_.size(); ++axis) {
      const Axis next = {extents_[axis], input.strides[axis]};
      if (Axis& last = input.within.back(); last.stride == next.stride * next.extent) {
        last = {last.extent * next.extent, next.stride};
      } else {
        input.within.push_back(next);
      }
    }
    input.repeats =
        block_elements() > 1 && (input.within.size() > 1 || input.within[0].stride != 1);
    input.element_size = SizeOf(inputs[index]->type);
    input.spread = FindSpreadFunction(input.element_size);
  }
}

// Drops the axes of extent 1, and joins neighbours that every input treats alike.
void BroadcastGrid::MergeAxes(const Shape& output, const Values& inputs) {
  std::vector<Ints> strides(inputs.size());
  for (size_t index = 0; index < inputs.size(); ++index) {
    strides[index] = BroadcastStrides(*inputs[index], output.size());
  }
  inputs_.resize(inputs.size());
  for (size_t axis = 0; axis < output.size(); ++axis) {
    if (output[axis] == 1) continue;
    bool joins = !extents_.empty();
    for (size_t index = 0; joins && index < inputs.size(); ++index) {
      joins = inputs_[index].strides.back() == strides[index][axis] * output[axis];
    }
    if (!joins) extents_.push_back(1);
    extents_.back() *= output[axis];
    for (size_t index = 0; index < inputs.size(); ++index) {
      inputs_[index].strides.resize(extents_.size());
      inputs_[index].strides.back() = strides[index][axis];
    }
  }
  if (!extents_.empty()) return;
  extents_ = {1};
  for (Input& input : inputs_) input.strides = {0};
}

BroadcastGrid::Block BroadcastGrid::BlockAt(int64_t index) const {
  Block block;  // Zeroing the unused positions would cost as much as the rest.
  int64_t outer = cut_axis_ == 0 ? 0 : index / cuts_;
  const int64_t row = (index - outer * cuts_) * rows_;
  block.start = (outer * extents_[cut_axis_] + row) * row_elements_;
  block.count = std::min(rows_, extents_[cut_axis_] - row) * row_elements_;
  block.position[0] = outer;
  for (size_t axis = cut_axis_; axis-- > 1;) {
    block.position[axis] = outer % extents_[axis];
    block.position[0] = outer /= extents_[axis];
  }
  block.position[cut_axis_] = row;
  return block;
}

int64_t BroadcastGrid::StartIn(size_t input, const Block& block) const {
  int64_t start = 0;
  for (size_t axis = 0; axis <= cut_axis_; ++axis) {
    start += block.position[axis] * inputs_[input].strides[axis];
  }
  return start;
}

void BroadcastGrid::Spread(size_t input, const Block& block, const std::byte* from,
                           std::byte* to) const {
  const std::span<const Axis> axes = inputs_[input].within;
  const int64_t rows = std::min(rows_, extents_[cut_axis_] - block.position[cut_axis_]);
  SpreadAxes(inputs_[input], {axes[0].extent * rows, axes[0].stride}, axes.subspan(1), from, to);
}

std::byte* BroadcastGrid::SpreadAxes(const Input& input, Axis first, std::span<const Axis> rest,
                                     const std::byte* from, std::byte* to) {
  if (rest.size() <= 1) {
    const Axis rows = rest.empty() ? Axis{1, 0} : first;
    const Axis columns = rest.empty() ? first : rest[0];
    input.spread(from, rows, columns, to);
    return to + rows.extent * columns.extent * input.element_size;
  }
  for (int64_t step = 0; step < first.extent; ++step) {
    to = SpreadAxes(input, rest[0], rest.subspan(1),
                    from + step * first.stride * input.element_size, to);
  }
  return to;
}

}  // namespace nnmux
