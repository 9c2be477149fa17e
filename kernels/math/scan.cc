// Operators that walk along one axis an element at a time: ArgMax and its kin, running totals, LRN.
#include <algorithm>
#include <cmath>

#include "kernels/math/math.h"

namespace nnmux {
namespace {

// Steps [begin, end) of one line along the axis.
struct Stretch {
  // What the line's earlier stretches have left. Each line has room for one eight-byte number.
  template <typename T>
  T& Carried(const Task& task) const {
    return *reinterpret_cast<T*>(task.scratch<int64_t>() + line);
  }
  int64_t At(int64_t step) const { return start + step * stride; }

  int64_t line;  // In the order of [outer, inner].
  int64_t start;
  int64_t stride;
  int64_t begin;
  int64_t end;
  bool is_last;
};

// Appends steps that call body(task, stretch) for each line. A line too long for one task is cut
// into stretches, which run in order.
template <typename Body>
void AppendWalk(const Environment& environment, AxisView view, bool backwards,
                double nanoseconds_per_element, Body body, Work& work) {
  const int64_t lines = view.outer * view.inner;
  const TaskSplit split = Environment{}.Split(view.length, nanoseconds_per_element);
  if (split.tasks > 1) work.scratch_bytes = lines * sizeof(int64_t);
  const int64_t offset = backwards ? (view.length - 1) * view.inner : 0;
  for (int64_t part = 0; part < split.tasks; ++part) {
    const Stretch first{0,
                        0,
                        backwards ? -view.inner : view.inner,
                        split.begin(part),
                        split.end(part),
                        part + 1 == split.tasks};
    work.steps.push_back(environment.ParallelFor(
        lines, nanoseconds_per_element * static_cast<double>(first.end - first.begin + 2),
        [=](const Task& task, int64_t begin, int64_t end) {
          Stretch stretch = first;
          int64_t slab = begin / view.inner;
          int64_t column = begin % view.inner;
          for (stretch.line = begin; stretch.line < end; ++stretch.line) {
            stretch.start = slab * view.length * view.inner + column + offset;
            body(task, stretch);
            if (++column == view.inner) {
              column = 0;
              ++slab;
            }
          }
        }));
  }
}

// The first step, up to the stretch's end, with the largest or smallest element. NaN beats any
// number.
template <typename T, bool kLargest>
int64_t PlaceOfExtreme(const Task& task, const Stretch& stretch) {
  const T* input = task.input<T>(0);
  int64_t place = stretch.begin > 0 ? stretch.Carried<int64_t>(task) : 0;
  T best = input[stretch.At(place)];
  for (int64_t step = stretch.begin; step < stretch.end && !std::isnan(best); ++step) {
    const T x = input[stretch.At(step)];
    if (kLargest ? !(x <= best) : !(x >= best)) {
      best = x;
      place = step;
    }
  }
  if (!stretch.is_last) stretch.Carried<int64_t>(task) = place;
  return place;
}

Work StreamingWork() { return {.plain_inputs = InputSet::All(), .write_only_outputs = true}; }

absl::StatusOr<Work> ResizeArg(const Node& node, const Environment& environment) {
  const AxisView view = AxisView::Of(node.input_shape(0), node.attributes.Int("axis"));
  const bool last = node.attributes.Int("select_last_index") != 0;
  decltype(&PlaceOfExtreme<float, true>) find = nullptr;
  VisitNativeType(node.inputs[0]->type, [&]<typename T>(T) {
    find = node.op == "ArgMax" ? PlaceOfExtreme<T, true> : PlaceOfExtreme<T, false>;
  });
  const auto body = [=](const Task& task, const Stretch& stretch) {
    const int64_t place = find(task, stretch);
    task.output<int64_t>()[stretch.line] = last ? view.length - 1 - place : place;
  };
  Work work = StreamingWork();
  AppendWalk(environment, view, last, 1, body, work);
  return work;
}

template <typename T>
absl::StatusOr<Work> ResizeHardmax(const Node& node, const Environment& environment) {
  const AxisView view = AxisView::Of(node.input_shape(0), node.attributes.Int("axis", -1));
  const auto body = [](const Task& task, const Stretch& stretch) {
    const int64_t place = PlaceOfExtreme<T, true>(task, stretch);
    for (int64_t step = stretch.begin; step < stretch.end; ++step)
      task.output<T>()[stretch.At(step)] = 0;
    if (stretch.is_last) task.output<T>()[stretch.At(place)] = 1;
  };
  Work work = StreamingWork();
  AppendWalk(environment, view, false, 2, body, work);
  return work;
}

enum class Total { kSum, kProduct, kLogSumExp };

template <typename T>
T LogAddExp(T a, T b) {
  const T larger = Larger(a, b);
  return std::isfinite(larger) ? larger + std::log1p(std::exp(-std::abs(a - b))) : larger;
}

template <typename T, Total kTotal>
void Accumulate(const Task& task, const Stretch& stretch, bool exclusive) {
  T total = kTotal == Total::kProduct ? 1 : 0;
  if (stretch.begin > 0) total = stretch.Carried<T>(task);
  for (int64_t step = stretch.begin; step < stretch.end; ++step) {
    const int64_t at = stretch.At(step);
    const T before = total;
    const T x = task.input<T>(0)[at];
    if constexpr (kTotal == Total::kLogSumExp) {
      total = step == 0 ? x : LogAddExp(total, x);
    } else {
      total = kTotal == Total::kProduct ? total * x : total + x;
    }
    task.output<T>()[at] = exclusive ? before : total;
  }
  if (!stretch.is_last) stretch.Carried<T>(task) = total;
}

absl::StatusOr<Work> ResizeCumulative(const Node& node, const Environment& environment) {
  const bool logarithms = node.op == "LogCumSumExp";
  const AxisView view =
      AxisView::Of(node.input_shape(0),
                   logarithms ? node.attributes.Int("axis") : node.constant(1)->ToInts()[0]);
  const bool exclusive = node.attributes.Int("exclusive") != 0;
  const bool reverse = node.attributes.Int("reverse") != 0;
  decltype(&Accumulate<float, Total::kSum>) accumulate = nullptr;
  VisitNativeType(node.inputs[0]->type, [&]<typename T>(T) {
    accumulate = node.op == "CumSum" ? Accumulate<T, Total::kSum> : Accumulate<T, Total::kProduct>;
    if constexpr (std::is_floating_point_v<T>) {
      if (logarithms) accumulate = Accumulate<T, Total::kLogSumExp>;
    }
  });
  const auto body = [=](const Task& task, const Stretch& stretch) {
    accumulate(task, stretch, exclusive);
  };
  Work work = StreamingWork();
  AppendWalk(environment, view, reverse, logarithms ? 40 : 2, body, work);
  return work;
}

template <typename T>
absl::StatusOr<Work> ResizeLrn(const Node& node, const Environment& environment) {
  const AxisView view = AxisView::Of(node.input_shape(0), 1);
  const int64_t size = node.attributes.Int("size");
  const T scale = node.attributes.Float("alpha", 1e-4f) / static_cast<T>(size);
  const T bias = node.attributes.Float("bias", 1);
  const T beta = node.attributes.Float("beta", 0.75f);
  const double nanoseconds = 15 + static_cast<double>(std::min(size, view.length));
  return Work::Streaming(environment.ParallelFor(
      node.output()->count(), nanoseconds, [=](const Task& task, int64_t begin, int64_t end) {
        const T* x = task.input<T>(0);
        for (int64_t at = begin; at < end; ++at) {
          const int64_t channel = at / view.inner % view.length;
          const int64_t last = std::min(size / 2, view.length - 1 - channel);
          T sum = 0;
          for (int64_t step = -std::min((size - 1) / 2, channel); step <= last; ++step) {
            sum += x[at + step * view.inner] * x[at + step * view.inner];
          }
          task.output<T>()[at] = x[at] / std::pow(bias + scale * sum, beta);
        }
      }));
}

template <typename T>
void AddFloatKernels(Registry& registry) {
  registry.Add({.op = "Hardmax", .types = {kTypeOf<T>}, .resize = ResizeHardmax<T>});
  registry.Add({.op = "LogCumSumExp", .types = {kTypeOf<T>}, .resize = ResizeCumulative});
  registry.Add({.op = "LRN", .types = {kTypeOf<T>}, .resize = ResizeLrn<T>});
}

}  // namespace

void AddScanningKernels(Registry& registry) {
  for (const char* op : {"ArgMax", "ArgMin"}) {
    registry.Add({.op = op, .types = NativeNumberTypes(), .resize = ResizeArg});
  }
  for (const char* op : {"CumSum", "CumProd"}) {
    registry.Add({.op = op, .types = NativeNumberTypes(), .resize = ResizeCumulative});
  }
  AddFloatKernels<float>(registry);
  AddFloatKernels<double>(registry);
}

}  // namespace nnmux
