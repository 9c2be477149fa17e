// Operators that walk along one axis an element at a time: ArgMax and its kin, running totals, LRN.
#include <algorithm>
#include <cmath>

#include "kernels/math/math.h"

namespace nnmux {
namespace {

// A step that calls body(task, line, start) for each line along the axis: `line` numbers them in
// the order of [outer, inner], and `start` is its first element.
template <typename Body>
Step ForEachLine(const Environment& environment, AxisView view, double nanoseconds_per_element,
                 Body body) {
  return environment.ParallelFor(view.outer * view.inner,
                                 nanoseconds_per_element * static_cast<double>(view.length + 2),
                                 [view, body](const Task& task, int64_t begin, int64_t end) {
                                   int64_t slab = begin / view.inner;
                                   int64_t column = begin % view.inner;
                                   for (int64_t line = begin; line < end; ++line) {
                                     body(task, line, slab * view.length * view.inner + column);
                                     if (++column == view.inner) {
                                       column = 0;
                                       ++slab;
                                     }
                                   }
                                 });
}

// The first place, walking by `stride`, of the largest or smallest element. NaN beats any number.
template <typename T, bool kLargest>
int64_t PlaceOfExtreme(const void* tensor, int64_t start, int64_t length, int64_t stride) {
  const T* line = static_cast<const T*>(tensor) + start;
  T best = line[0];
  int64_t place = 0;
  for (int64_t step = 1; step < length && !std::isnan(best); ++step) {
    const T x = line[step * stride];
    if (kLargest ? !(x <= best) : !(x >= best)) {
      best = x;
      place = step;
    }
  }
  return place;
}

absl::StatusOr<Work> ResizeArg(const Node& node, const Environment& environment) {
  const AxisView view = AxisView::Of(node.input_shape(0), node.attributes.Int("axis"));
  const bool last = node.attributes.Int("select_last_index") != 0;
  decltype(&PlaceOfExtreme<float, true>) find = nullptr;
  VisitNativeType(node.inputs[0]->type, [&]<typename T>(T) {
    find = node.op == "ArgMax" ? PlaceOfExtreme<T, true> : PlaceOfExtreme<T, false>;
  });
  return Work::Streaming(
      ForEachLine(environment, view, 1, [=](const Task& task, int64_t line, int64_t start) {
        const int64_t end = view.length - 1;
        task.output<int64_t>()[line] =
            last ? end - find(task.inputs[0], start + end * view.inner, view.length, -view.inner)
                 : find(task.inputs[0], start, view.length, view.inner);
      }));
}

template <typename T>
absl::StatusOr<Work> ResizeHardmax(const Node& node, const Environment& environment) {
  const AxisView view = AxisView::Of(node.input_shape(0), node.attributes.Int("axis", -1));
  return Work::Streaming(
      ForEachLine(environment, view, 2, [=](const Task& task, int64_t, int64_t start) {
        const int64_t place =
            PlaceOfExtreme<T, true>(task.inputs[0], start, view.length, view.inner);
        for (int64_t step = 0; step < view.length; ++step) {
          task.output<T>()[start + step * view.inner] = step == place ? 1 : 0;
        }
      }));
}

enum class Total { kSum, kProduct, kLogSumExp };

template <typename T>
T LogAddExp(T a, T b) {
  const T larger = Larger(a, b);
  return std::isfinite(larger) ? larger + std::log1p(std::exp(-std::abs(a - b))) : larger;
}

template <typename T, Total kTotal>
void Accumulate(const Task& task, int64_t start, int64_t length, int64_t stride, bool exclusive) {
  T total = kTotal == Total::kProduct ? 1 : 0;
  for (int64_t step = 0, at = start; step < length; ++step, at += stride) {
    const T before = total;
    const T x = task.input<T>(0)[at];
    if constexpr (kTotal == Total::kLogSumExp) {
      total = step == 0 ? x : LogAddExp(total, x);
    } else {
      total = kTotal == Total::kProduct ? total * x : total + x;
    }
    task.output<T>()[at] = exclusive ? before : total;
  }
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
  return Work::Streaming(ForEachLine(
      environment, view, logarithms ? 40 : 2, [=](const Task& task, int64_t, int64_t start) {
        accumulate(task, reverse ? start + (view.length - 1) * view.inner : start, view.length,
                   reverse ? -view.inner : view.inner, exclusive);
      }));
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
