// Col2Im. Each line of the image gathers its own terms, so that tasks never write the same place.
#include "graph/ops/col2im.h"

#include "kernels/math/element_function.h"
#include "kernels/movement/movement.h"

namespace nnmux {
namespace {

// Places [begin, end) of one line of the image, along its last axis.
template <typename T>
struct Line {
  // Adds the terms over the window's axes from `depth` on. `tap` and `patch` are the flat indices
  // that the earlier axes have reached.
  void AddTerms(size_t depth, int64_t tap, int64_t patch) const {
    const WindowAxis& axis = window[depth];
    for (int64_t k = 0; k < axis.kernel; ++k) {
      const int64_t shift = k * axis.dilation - axis.pad_begin;
      if (depth + 1 == window.size()) {
        AddRow(axis, shift, columns + (tap * axis.kernel + k) * patches + patch * axis.output);
      } else if (const int64_t at = PatchesBefore(axis, place[depth] - shift);
                 at < axis.output && at * axis.stride + shift == place[depth]) {
        AddTerms(depth + 1, tap * axis.kernel + k, patch * axis.output + at);
      }
    }
  }

  void AddRow(const WindowAxis& axis, int64_t shift, const T* __restrict terms) const {
    const int64_t stride = axis.stride;
    const int64_t last = PatchesBefore(axis, end - shift);
    const int64_t first = PatchesBefore(axis, begin - shift);
    if (stride == 1 && first < last) {
      T* run = sums + first + shift;
      return add.run({{run, terms + first}, run, static_cast<size_t>(last - first)});
    }
    for (int64_t at = first; at < last; ++at) sums[at * stride + shift] += terms[at];
  }

  static int64_t PatchesBefore(const WindowAxis& axis, int64_t start) {
    start = std::max<int64_t>(start, 0);
    return std::min(axis.stride == 1 ? start : DivideRoundingUp(start, axis.stride), axis.output);
  }

  const Window& window;
  const ElementFunction& add;
  int64_t patches;
  int64_t begin;
  int64_t end;
  T* sums;
  const T* columns = nullptr;
  int64_t place[kMaxRank] = {};
};

template <typename T>
absl::StatusOr<Work> ResizeCol2Im(const Node& node, const Environment& environment) {
  NNMUX_ASSIGN_OR_RETURN(const Window window, Col2ImWindow(node));
  const int64_t taps = node.input_shape(0)[1] / node.output_shape()[1];
  const int64_t patches = node.input_shape(0)[2];
  const int64_t width = window.back().input;
  const ElementFunction add =
      std::is_same_v<T, float> ? FindVectorFunction("Add") : FindScalarFunction("Add", kTypeOf<T>);
  const auto sum = [=](const Task& task, int64_t begin, int64_t end) {
    std::fill(task.output<T>() + begin, task.output<T>() + end, 0);
    ForEachRowPart(begin, end, width, [&](int64_t row, int64_t offset, int64_t count) {
      Line<T> line{window, add, patches, offset, offset + count, task.output<T>() + row * width};
      for (size_t axis = window.size() - 1; axis-- > 0; row /= window[axis].input) {
        line.place[axis] = row % window[axis].input;
      }
      line.columns = task.input<T>(0) + row * taps * patches;
      line.AddTerms(0, 0, 0);
      return true;
    });
  };
  // Finding a row of terms costs as much as adding thirty.
  const double nanoseconds = static_cast<double>(taps) * (0.3 + 10 / static_cast<double>(width));
  return Work{.steps = {environment.ParallelFor(node.output()->count(), nanoseconds, sum)},
              .plain_inputs = InputSet::All()};
}

}  // namespace

void AddCol2ImKernels(Registry& registry) {
  registry.Add({.op = "Col2Im", .types = {ElementType::kFloat32}, .resize = ResizeCol2Im<float>});
  registry.Add({.op = "Col2Im", .types = {ElementType::kFloat64}, .resize = ResizeCol2Im<double>});
}

}  // namespace nnmux
