#include "kernels/quantized/product_reals.h"

#include <algorithm>
#include <bit>
#include <cstring>

#include "base/checked.h"

namespace nnmux::quantized {
namespace {

bool IsSingle(const Value* operand) { return operand == nullptr || operand->count() == 1; }

}  // namespace

RealEpilogue::RealEpilogue(const Node& node, LaneFormat format)
    : lanes_(format.lanes),
      panel_width_(format.panel_vectors * format.lanes),
      columns_(node.input_shape(kProductWeights)[0]),
      one_factor_(IsSingle(node.input(kProductFactors))),
      one_addend_(IsSingle(node.input(kProductAddends))),
      activation_(Activation::Read(node.attributes)) {
  if (node.input(kProductResidual) != nullptr || node.attributes.Has("activation_parameters")) {
    finish_ = BestFinishFunction();
  }
}

int64_t RealEpilogue::LocalBytes(int64_t rows) const {
  const int64_t buffered = finish_ != nullptr ? rows * std::min(panel_width_, columns_) : 0;
  return RoundUp(TermBytes() + buffered * int64_t{sizeof(float)}, kAlignment);
}

BlockOutput RealEpilogue::Begin(const Task& task, const Part& part, std::byte* memory,
                                BlockOutput output) const {
  auto* terms = reinterpret_cast<int32_t*>(memory);
  const int64_t width = RoundUp(part.columns, lanes_);
  const auto place = [&](ChannelTerm term, size_t input, bool single, float neutral) {
    const auto* values = task.input<float>(input);
    // Lanes past the columns get a number too, as garbage could be slow to compute with.
    const float fill = single && values != nullptr ? *values : neutral;
    std::fill_n(terms + term * width, width, std::bit_cast<int32_t>(fill));
    if (!single) {
      std::memcpy(terms + term * width, values + part.first_column, part.columns * sizeof(float));
    }
  };
  place(kMultipliers, kProductFactors, one_factor_, 1);
  place(kOffsets, kProductAddends, one_addend_, -0.0F);
  output.terms = terms;
  if (finish_ != nullptr) {
    output.first = memory + TermBytes();
    output.stride = part.columns;
  }
  return output;
}

void RealEpilogue::End(const Task& task, const Part& part, const std::byte* memory) const {
  if (finish_ == nullptr) return;
  const auto* sums = reinterpret_cast<const float*>(memory + TermBytes());
  const auto* residual = task.input<float>(kProductResidual);
  for (int64_t row = 0; row < part.rows; ++row) {
    const int64_t at = (part.first_row + row) * columns_ + part.first_column;
    finish_(activation_, sums + row * part.columns, residual != nullptr ? residual + at : nullptr,
            part.columns, task.output<float>() + at);
  }
}

}  // namespace nnmux::quantized
