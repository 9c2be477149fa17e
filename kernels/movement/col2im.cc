// Col2Im. Each pixel gathers its own terms, so that tasks never write the same place.
#include "graph/ops/col2im.h"

#include "kernels/movement/movement.h"

namespace nnmux {
namespace {

// The sum of the terms of the pixel at `place` over the window's axes from `depth` on. `tap` and
// `patch` are the flat indices that the earlier axes have reached.
template <typename T>
T SumTerms(const Window& window, const int64_t* place, size_t depth, int64_t tap, int64_t patch,
           const T* columns, int64_t patches) {
  if (depth == window.size()) return columns[tap * patches + patch];
  const WindowAxis& axis = window[depth];
  T sum = 0;
  for (int64_t k = 0; k < axis.kernel; ++k) {
    const int64_t start = place[depth] + axis.pad_begin - k * axis.dilation;
    if (start < 0 || start % axis.stride != 0 || start / axis.stride >= axis.output) continue;
    sum += SumTerms(window, place, depth + 1, tap * axis.kernel + k,
                    patch * axis.output + start / axis.stride, columns, patches);
  }
  return sum;
}

template <typename T>
absl::StatusOr<Work> ResizeCol2Im(const Node& node, const Environment& environment) {
  constexpr double kTermNanoseconds = 8;  // Mostly divisions.
  NNMUX_ASSIGN_OR_RETURN(const Window window, Col2ImWindow(node));
  const int64_t taps = node.input_shape(0)[1] / node.output_shape()[1];
  const int64_t patches = node.input_shape(0)[2];
  const auto sum = [=](const Task& task, int64_t begin, int64_t end) {
    for (int64_t pixel = begin; pixel < end; ++pixel) {
      int64_t place[kMaxRank];
      int64_t plane = pixel;
      for (size_t axis = window.size(); axis-- > 0; plane /= window[axis].input) {
        place[axis] = plane % window[axis].input;
      }
      const T* columns = task.input<T>(0) + plane * taps * patches;
      task.output<T>()[pixel] = SumTerms(window, place, 0, 0, 0, columns, patches);
    }
  };
  return Work::Streaming(environment.ParallelFor(
      node.output()->count(), kTermNanoseconds * static_cast<double>(taps), sum));
}

}  // namespace

void AddCol2ImKernels(Registry& registry) {
  registry.Add({.op = "Col2Im", .types = {ElementType::kFloat32}, .resize = ResizeCol2Im<float>});
  registry.Add({.op = "Col2Im", .types = {ElementType::kFloat64}, .resize = ResizeCol2Im<double>});
}

}  // namespace nnmux
