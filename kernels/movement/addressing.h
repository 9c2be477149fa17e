// Where the indices of the Gather and Scatter operators point. Reading and writing share these.
#pragma once

#include "graph/ops/movement.h"
#include "kernels/movement/movement.h"

namespace nnmux {

// Each addressing selects rows of `row_length()` contiguous elements of input 0. Its
// ForEach(task, begin, end, body) covers [begin, end) of the selected elements, calling
// body(place in input 0, place among the selected, count). At a bad index it fails the task.

// GatherElements and ScatterElements.
class ElementAddressing {
 public:
  explicit ElementAddressing(const Node& node)
      : indices_(node, 1),
        shape_(node.input_shape(1)),
        strides_(RowMajorStrides(node.input_shape(0))) {
    const int axis = *AxisOf(node);
    extent_ = node.input_shape(0)[axis];
    index_stride_ = std::exchange(strides_[axis], 0);
  }

  static int64_t row_length() { return 1; }

  template <typename Body>
  void ForEach(const Task& task, int64_t begin, int64_t end, Body body) const {
    ForEachRowPart(begin, end, shape_.back(), [&](int64_t row, int64_t offset, int64_t count) {
      const int64_t first = row * shape_.back();
      int64_t base = 0;
      for (size_t axis = shape_.size() - 1; axis-- > 0; row /= shape_[axis]) {
        base += row % shape_[axis] * strides_[axis];
      }
      const int64_t along = strides_.back();
      const int64_t across = index_stride_;
      return indices_.ForEachPlace(task, first + offset, first + offset + count, extent_,
                                   [=](int64_t at, int64_t place) {
                                     body(base + (at - first) * along + place * across, at, 1);
                                   });
    });
  }

 private:
  IndexInput indices_;
  Shape shape_;   // Of the indices.
  Ints strides_;  // Of the data, but 0 for the indexed axis.
  int64_t extent_;
  int64_t index_stride_;
};

// GatherND and ScatterND.
class TupleAddressing {
 public:
  explicit TupleAddressing(const Node& node) : indices_(node, 1) {
    const auto batch_axes = static_cast<size_t>(node.attributes.Int("batch_dims"));
    const auto tuples = std::span(node.input_shape(1)).subspan(batch_axes);
    const auto data = std::span(node.input_shape(0)).subspan(batch_axes);
    extents_.assign(data.begin(), data.begin() + tuples.back());
    row_length_ = ElementCount(data.subspan(extents_.size()));
    tuples_per_batch_ = ElementCount(tuples.first(tuples.size() - 1));
  }

  int64_t row_length() const { return row_length_; }

  template <typename Body>
  void ForEach(const Task& task, int64_t begin, int64_t end, Body body) const {
    ForEachRowPart(begin, end, row_length_, [&](int64_t tuple, int64_t offset, int64_t count) {
      int64_t row = tuple / tuples_per_batch_;
      int64_t at = tuple * std::ssize(extents_);
      for (const int64_t extent : extents_) {
        const auto descend = [&](int64_t /*at*/, int64_t place) { row = row * extent + place; };
        if (!indices_.ForEachPlace(task, at, at + 1, extent, descend)) return false;
        ++at;
      }
      body(row * row_length_ + offset, tuple * row_length_ + offset, count);
      return true;
    });
  }

 private:
  IndexInput indices_;
  Ints extents_;  // Of the axes that a tuple indexes.
  int64_t row_length_;
  int64_t tuples_per_batch_;
};

// Finding a row, and the cache miss that it may bring.
inline constexpr double kLookupNanoseconds = 4;

}  // namespace nnmux
