#include "kernels/recurrent/weights.h"

#include "base/checked.h"
#include "kernels/packed_bytes.h"

namespace nnmux {
namespace {

void PackMatrix(const Panels& panels, const float* all, int64_t index, Range which, float* packed) {
  const MatrixView transposed{all + index * panels.depth() * panels.columns(), 1, panels.depth()};
  panels.Pack(transposed, {0, panels.depth()}, which, packed + index * panels.size());
}

}  // namespace

int64_t ReserveFloats(Work& work, int64_t floats) {
  const auto offset = static_cast<int64_t>(work.scratch_bytes / sizeof(float));
  work.scratch_bytes += RoundUp(floats * int64_t{sizeof(float)}, kAlignment);
  return offset;
}

absl::StatusOr<RecurrentWeights> RecurrentWeights::OfConstant(const Tensor& weights,
                                                              int64_t count) {
  RecurrentWeights result(weights.shape(), count);
  const Panels& panels = result.panels_;
  NNMUX_ASSIGN_OR_RETURN(AlignedBytes bytes, AllocatePacked(count * panels.size() * sizeof(float)));
  for (int64_t index = 0; index < count; ++index) {
    PackMatrix(panels, weights.data<float>(), index, panels.all(), bytes.data<float>());
  }
  result.bytes_ = std::make_shared<const AlignedBytes>(std::move(bytes));
  return result;
}

RecurrentWeights RecurrentWeights::OfInput(const Node& node, size_t position, int64_t count,
                                           const Environment& environment, Work& work) {
  RecurrentWeights result(node.input_shape(position), count);
  const Panels& panels = result.panels_;
  const int64_t offset = result.scratch_offset_ = ReserveFloats(work, count * panels.size());
  const int64_t each = panels.all().size();
  constexpr double kNanosecondsPerWeight = 0.5;
  work.steps.push_back(environment.ParallelFor(
      count * each, kNanosecondsPerWeight * static_cast<double>(panels.size()) / each,
      [=](const Task& task, int64_t begin, int64_t end) {
        for (int64_t unit = begin; unit < end; ++unit) {
          PackMatrix(panels, task.input<float>(position), unit / each,
                     {unit % each, unit % each + 1}, task.scratch<float>() + offset);
        }
      }));
  return result;
}

}  // namespace nnmux
