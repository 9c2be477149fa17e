// Operators that walk along one axis an element at a time: ArgMax and its kin, running totals, LRN.
#include <algorithm>
#include <cmath>

#include "base/checked.h"
#include "kernels/math/math.h"
#include "kernels/math/reduce.h"

namespace nnmux {
namespace {

// Steps [begin, end) along the axis, of `width` adjacent lines.
struct Stretch {
  // What the line's earlier stretches have left. Each line has room for one eight-byte number.
  template <typename T>
  T& Carried(const Task& task, int64_t column = 0) const {
    return *reinterpret_cast<T*>(task.scratch<int64_t>() + line + column);
  }
  int64_t At(int64_t step) const { return start + step * stride; }

  int64_t line;  // The first, in the order of [outer, inner].
  int64_t start;
  int64_t stride;
  int64_t begin;
  int64_t end;
  bool is_last;
  int64_t width = 1;
};

// Appends steps that call body(task, stretch) for all lines, up to `bundle` at a time. Lines too
// long for one task are cut into stretches, which run in order.
template <typename Body>
void AppendWalk(const Environment& environment, AxisView view, bool backwards, int64_t bundle,
                double nanoseconds_per_step, Body body, Work& work) {
  const int64_t bundles = view.outer * DivideRoundingUp(view.inner, bundle);
  const TaskSplit split = Environment{}.Split(view.length, nanoseconds_per_step);
  if (split.tasks > 1) work.scratch_bytes = view.outer * view.inner * sizeof(int64_t);
  const int64_t offset = backwards ? (view.length - 1) * view.inner : 0;
  for (int64_t part = 0; part < split.tasks; ++part) {
    const Stretch first{.stride = backwards ? -view.inner : view.inner,
                        .begin = split.begin(part),
                        .end = split.end(part),
                        .is_last = part + 1 == split.tasks};
    work.steps.push_back(environment.ParallelFor(
        bundles, nanoseconds_per_step * static_cast<double>(first.end - first.begin + 2),
        [=](const Task& task, int64_t begin, int64_t end) {
          Stretch stretch = first;
          int64_t slab = begin / (bundles / view.outer);
          int64_t column = begin % (bundles / view.outer) * bundle;
          for (; begin < end; ++begin) {
            stretch.line = slab * view.inner + column;
            stretch.start = slab * view.length * view.inner + column + offset;
            stretch.width = std::min(bundle, view.inner - column);
            body(task, stretch);
            column += bundle;
            if (column >= view.inner) {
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

// Whether each line is a row of floats that vectors can search within one task.
bool HasFloatRows(const Node& node, AxisView view) {
  return node.inputs[0]->type == ElementType::kFloat32 && view.inner == 1 &&
         view.length <= kLongestRow;
}

// Work that calls body(task, row, place of its extreme) for each of those rows.
template <typename Body>
Work SearchRows(const Environment& environment, AxisView view, bool largest, Body body) {
  const ExtremeFinder find = FindExtremeFinder(largest);
  return Work::Streaming(environment.ParallelFor(
      view.outer, 15 + 0.3 * static_cast<double>(view.length),
      [=](const Task& task, int64_t begin, int64_t end) {
        for (int64_t row = begin; row < end; ++row) {
          body(task, row, find(task.input<float>(0) + row * view.length, view.length));
        }
      }));
}

absl::StatusOr<Work> ResizeArg(const Node& node, const Environment& environment) {
  const AxisView view = AxisView::Of(node.input_shape(0), node.attributes.Int("axis"));
  const bool last = node.attributes.Int("select_last_index") != 0;
  if (!last && HasFloatRows(node, view)) {
    return SearchRows(
        environment, view, node.op == "ArgMax",
        [](const Task& task, int64_t row, int64_t place) { task.output<int64_t>()[row] = place; });
  }
  decltype(&PlaceOfExtreme<float, true>) find = nullptr;
  VisitNativeType(node.inputs[0]->type, [&]<typename T>(T) {
    find = node.op == "ArgMax" ? PlaceOfExtreme<T, true> : PlaceOfExtreme<T, false>;
  });
  const auto body = [=](const Task& task, const Stretch& stretch) {
    const int64_t place = find(task, stretch);
    task.output<int64_t>()[stretch.line] = last ? view.length - 1 - place : place;
  };
  Work work = StreamingWork();
  AppendWalk(environment, view, last, 1, 1, body, work);
  return work;
}

template <typename T>
absl::StatusOr<Work> ResizeHardmax(const Node& node, const Environment& environment) {
  const AxisView view = AxisView::Of(node.input_shape(0), node.attributes.Int("axis", -1));
  if (HasFloatRows(node, view)) {
    return SearchRows(environment, view, true,
                      [view](const Task& task, int64_t row, int64_t place) {
                        T* output = task.output<T>() + row * view.length;
                        std::fill_n(output, view.length, 0);
                        output[place] = 1;
                      });
  }
  const auto body = [](const Task& task, const Stretch& stretch) {
    const int64_t place = PlaceOfExtreme<T, true>(task, stretch);
    if (stretch.is_last) task.output<T>()[stretch.At(place)] = 1;
  };
  Work work = StreamingWork();
  // In order, since along an outer axis each zero would be a cache miss.
  work.steps.push_back(environment.ParallelFor(
      node.output()->count(), 0.3, [](const Task& task, int64_t begin, int64_t end) {
        std::fill(task.output<T>() + begin, task.output<T>() + end, 0);
      }));
  AppendWalk(environment, view, false, 1, 2, body, work);
  return work;
}

enum class Total { kSum, kProduct, kLogSumExp };

template <typename T>
T LogAddExp(T a, T b) {
  const T larger = Larger(a, b);
  return std::isfinite(larger) ? larger + std::log1p(std::exp(-std::abs(a - b))) : larger;
}

// Lines that are accumulated side by side: long enough runs for the prefetcher, with their totals
// in the first-level cache.
constexpr int64_t kBundle = 1024;

template <typename T, Total kTotal, int64_t kMostWidth>
void AccumulateBundle(const Task& task, const Stretch& stretch, bool exclusive) {
  const int64_t width = kMostWidth == 1 ? 1 : stretch.width;
  T totals[kMostWidth];
  for (int64_t i = 0; i < width; ++i) {
    totals[i] = stretch.begin > 0 ? stretch.Carried<T>(task, i) : kTotal == Total::kProduct ? 1 : 0;
  }
  for (int64_t step = stretch.begin; step < stretch.end; ++step) {
    const T* input = task.input<T>(0) + stretch.At(step);
    T* output = task.output<T>() + stretch.At(step);
    for (int64_t i = 0; i < width; ++i) {
      const T before = totals[i];
      if constexpr (kTotal == Total::kLogSumExp) {
        totals[i] = step == 0 ? input[i] : LogAddExp(before, input[i]);
      } else {
        totals[i] = kTotal == Total::kProduct ? before * input[i] : before + input[i];
      }
      output[i] = exclusive ? before : totals[i];
    }
  }
  for (int64_t i = 0; i < width && !stretch.is_last; ++i) stretch.Carried<T>(task, i) = totals[i];
}

template <typename T, Total kTotal>
void Accumulate(const Task& task, const Stretch& stretch, bool exclusive) {
  if (stretch.width == 1) return AccumulateBundle<T, kTotal, 1>(task, stretch, exclusive);
  AccumulateBundle<T, kTotal, kBundle>(task, stretch, exclusive);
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
    // Integers wrap, so signed ones share the loops of unsigned ones.
    using U = typename std::conditional_t<std::is_integral_v<T>, std::make_unsigned<T>,
                                          std::type_identity<T>>::type;
    accumulate = node.op == "CumSum" ? Accumulate<U, Total::kSum> : Accumulate<U, Total::kProduct>;
    if constexpr (std::is_floating_point_v<T>) {
      if (logarithms) accumulate = Accumulate<T, Total::kLogSumExp>;
    }
  });
  const auto body = [=](const Task& task, const Stretch& stretch) {
    accumulate(task, stretch, exclusive);
  };
  Work work = StreamingWork();
  const int64_t bundle = std::min(view.inner, logarithms ? 1 : kBundle);
  const double nanoseconds = logarithms ? 40 : 2 + 0.25 * static_cast<double>(bundle);
  AppendWalk(environment, view, reverse, bundle, nanoseconds, body, work);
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
