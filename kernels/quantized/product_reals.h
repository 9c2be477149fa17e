// The end of a quantised product whose output is float32. Tiles apply the factors and addends. With
// a residual or an activation they write to the task's memory, from which rows are then finished.
#pragma once

#include <cstddef>
#include <cstdint>

#include "kernels/dense/finish.h"
#include "kernels/quantized/product.h"

namespace nnmux::quantized {

class RealEpilogue {
 public:
  // What one block and one panel make of the output.
  struct Part {
    int64_t first_row;
    int64_t rows;
    int64_t first_column;
    int64_t columns;
  };

  RealEpilogue(const Node& node, LaneFormat format);

  // The size of `memory`, a multiple of kAlignment, for parts of up to `rows`.
  int64_t LocalBytes(int64_t rows) const;
  // Says where the tiles are to write. `output` is the part's place in the tensor.
  BlockOutput Begin(const Task& task, const Part& part, std::byte* memory,
                    BlockOutput output) const;
  void End(const Task& task, const Part& part, const std::byte* memory) const;

 private:
  int64_t TermBytes() const { return kChannelTerms * panel_width_ * int64_t{sizeof(float)}; }

  int64_t lanes_;
  int64_t panel_width_;
  int64_t columns_;
  bool one_factor_;
  bool one_addend_;
  Activation activation_;
  FinishFunction finish_ = nullptr;  // Null if the tiles do all.
};

}  // namespace nnmux::quantized
