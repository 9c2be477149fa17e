// Col2Im. Each line of the image gathers its own terms, so that tasks never write the same place.
#include "graph/ops/col2im.h"

#include "kernels/math/element_function.h"
#include "kernels/movement/movement.h"
#include "kernels/movement/shifted_rows.h"

namespace nnmux {
namespace {

// How many patches start before `start`.
int64_t PatchesBefore(const WindowAxis& axis, int64_t start) {
  start = std::max<int64_t>(start, 0);
  return std::min(axis.stride == 1 ? start : DivideRoundingUp(start, axis.stride), axis.output);
}

struct Geometry {
  Window window;
  int64_t taps;
  int64_t patches;
  int64_t input_count;
};

// One line of the image, along its last axis. Its terms lie in sets of rows of the input: a set for
// each line of patches that covers it, and in that a row for each tap along the axis.
class Line {
 public:
  Line(const Geometry& geometry, int64_t index) : geometry_(geometry) {
    const Window& window = geometry.window;
    for (size_t axis = window.size() - 1; axis-- > 0; index /= window[axis].input) {
      place_[axis] = index % window[axis].input;
    }
    channel_ = index;
  }

  void Advance() {
    for (size_t axis = geometry_.window.size() - 1; axis-- > 0; place_[axis] = 0) {
      if (++place_[axis] < geometry_.window[axis].input) return;
    }
    ++channel_;
  }

  // Sums places [begin, end), one row after another.
  template <typename T>
  void AddRows(const ElementFunction& add, const T* input, int64_t begin, int64_t end,
               T* sums) const {
    const WindowAxis axis = geometry_.window.back();
    std::fill(sums + begin, sums + end, 0);
    ForEachSet(0, 0, 0, [&](int64_t start) {
      for (int64_t k = 0; k < axis.kernel; ++k) {
        const T* __restrict terms = input + start + k * geometry_.patches;
        const int64_t shift = k * axis.dilation - axis.pad_begin;
        const int64_t last = PatchesBefore(axis, end - shift);
        const int64_t first = PatchesBefore(axis, begin - shift);
        if (axis.stride == 1 && first < last) {
          T* run = sums + first + shift;
          add.run({{run, terms + first}, run, static_cast<size_t>(last - first)});
          continue;
        }
        for (int64_t at = first; at < last; ++at) sums[at * axis.stride + shift] += terms[at];
      }
    });
  }

  // The same in registers. Declines a line whose loads could leave the input.
  bool SumRows(ShiftedRowSum sum, const float* input, int64_t begin, int64_t end,
               float* sums) const {
    constexpr int64_t kMostSets = 64;  // They lie on the stack.
    const WindowAxis& axis = geometry_.window.back();
    const int64_t tap_step = geometry_.patches;
    if (axis.stride != 1 || axis.dilation > tap_step || geometry_.taps > kMostSets * axis.kernel) {
      return false;
    }
    const float* first_rows[kMostSets];
    size_t sets = 0;
    // Each tap's loads start no earlier than those of the tap before.
    const int64_t reach = (axis.kernel - 1) * (tap_step - axis.dilation) + axis.pad_begin + end +
                          ShiftedRows::kOverreach;
    bool inside = true;
    ForEachSet(0, 0, 0, [&](int64_t start) {
      inside &= start + reach <= geometry_.input_count;
      first_rows[sets++] = input + start;
    });
    if (inside) sum({axis, {first_rows, sets}, tap_step}, begin, end, sums);
    return inside;
  }

 private:
  // Calls visit(the set's start in the input). `tap` and `patch` are the flat indices that the axes
  // before `depth` have reached.
  template <typename Visitor>
  void ForEachSet(size_t depth, int64_t tap, int64_t patch, const Visitor& visit) const {
    const WindowAxis& axis = geometry_.window[depth];
    tap *= axis.kernel;
    patch *= axis.output;
    if (depth + 1 == geometry_.window.size()) {
      return visit((channel_ * geometry_.taps + tap) * geometry_.patches + patch);
    }
    for (int64_t k = 0; k < axis.kernel; ++k) {
      const int64_t start = place_[depth] + axis.pad_begin - k * axis.dilation;
      const int64_t at = PatchesBefore(axis, start);
      if (at < axis.output && at * axis.stride == start) {
        ForEachSet(depth + 1, tap + k, patch + at, visit);
      }
    }
  }

  const Geometry& geometry_;
  int64_t channel_;
  int64_t place_[kMaxRank];
};

template <typename T>
absl::StatusOr<Work> ResizeCol2Im(const Node& node, const Environment& environment) {
  NNMUX_ASSIGN_OR_RETURN(const Window window, Col2ImWindow(node));
  const Geometry geometry{window, node.input_shape(0)[1] / node.output_shape()[1],
                          node.input_shape(0)[2], node.input(0)->count()};
  const int64_t width = window.back().input;
  const ElementFunction add =
      std::is_same_v<T, float> ? FindVectorFunction("Add") : FindScalarFunction("Add", kTypeOf<T>);
  const auto body = [=, sum = ChooseShiftedRowSum()](const Task& task, int64_t begin, int64_t end) {
    Line line(geometry, begin / width);
    ForEachRowPart(begin, end, width, [&](int64_t row, int64_t offset, int64_t count) {
      T* sums = task.output<T>() + row * width;
      bool done = false;
      if constexpr (std::is_same_v<T, float>) {
        done = line.SumRows(sum, task.input<T>(0), offset, offset + count, sums);
      }
      if (!done) line.AddRows(add, task.input<T>(0), offset, offset + count, sums);
      line.Advance();
      return true;
    });
  };
  // Finding a row of terms costs as much as adding thirty.
  const double nanoseconds =
      static_cast<double>(geometry.taps) * (0.3 + 10 / static_cast<double>(width));
  return Work{.steps = {environment.ParallelFor(node.output()->count(), nanoseconds, body)},
              .plain_inputs = InputSet::All()};
}

}  // namespace

void AddCol2ImKernels(Registry& registry) {
  registry.Add({.op = "Col2Im", .types = {ElementType::kFloat32}, .resize = ResizeCol2Im<float>});
  registry.Add({.op = "Col2Im", .types = {ElementType::kFloat64}, .resize = ResizeCol2Im<double>});
}

}  // namespace nnmux
