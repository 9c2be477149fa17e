// Resize is separable, so it runs as one pass for each axis that changes.
#pragma once

#include <algorithm>
#include <cstdint>

#include "base/element_type.h"
#include "kernels/spatial/resize_taps.h"

namespace nnmux {

// From [outer, input, inner] to [outer, output, inner].
struct ResizePass {
  // Computes elements [begin, end) of `target`.
  using Function = void (*)(const ResizePass& pass, const void* source, void* target, int64_t begin,
                            int64_t end);

  // Calls body(start of the source's [input, inner] block, output position, target element, count)
  // for the runs along `inner` that make up elements [begin, end). A run that starts part of the
  // way along `inner` has that added to its block's start.
  template <typename Body>
  [[gnu::always_inline]] void ForEachRun(int64_t begin, int64_t end, const Body& body) const {
    const int64_t run = inner;
    const int64_t outputs = output;
    int64_t offset = begin % run;
    int64_t position = begin / run % outputs;
    for (int64_t block = begin / run / outputs * input * run; begin < end; block += input * run) {
      if (run == 1) {
        const int64_t stop = std::min(outputs, position + end - begin);
        for (; position < stop; ++position) body(block, position, begin++, int64_t{1});
      }
      for (; position < outputs && begin < end; ++position, offset = 0) {
        const int64_t count = std::min(run - offset, end - begin);
        body(block + offset, position, begin, count);
        begin += count;
      }
      position = 0;
    }
  }

  int64_t input = 1;
  int64_t output = 1;
  int64_t inner = 1;
  // Only for nearest neighbours: each element of the source stands for this many in a row.
  int64_t repeats = 1;
  ResizeTaps taps;
  // The tensor's type. Between two passes that blend, values are float32.
  ElementType type = ElementType::kFloat32;
  float extrapolation_value = 0;
  uint64_t extrapolation_bits = 0;  // The same as a `type`, in the low bytes.
};

// The pass for linear and cubic filters, between float32, int8 and uint8. Integers are rounded to
// nearest and saturate.
ResizePass::Function FindBlendingPass(ElementType source, ElementType target, int64_t taps);

}  // namespace nnmux
