// Softmax and LogSoftmax of float32.
#include <algorithm>

#include "base/checked.h"
#include "kernels/math/math.h"

// This file is read again for each target.
#ifndef NNMUX_MATH_SOFTMAX_LOOPS
#define NNMUX_MATH_SOFTMAX_LOOPS
namespace nnmux {

struct SoftmaxLoops {
  void (*rows)(const float* input, float* output, int64_t rows, int64_t length);
  decltype(rows) short_rows;
  int64_t longest_short_row;
  void (*columns)(const float* input, float* output, AxisView view, int64_t begin, int64_t end);
  int64_t lanes;
};

}  // namespace nnmux
#endif

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/math/softmax.cc"
#include <hwy/foreach_target.h>  // Must come before the other per-target headers.

#include "kernels/math/fold-inl.h"

HWY_BEFORE_NAMESPACE();
namespace nnmux::HWY_NAMESPACE {
namespace {

using D = hn::ScalableTag<float>;
using V = hn::Vec<D>;
constexpr D kD;
constexpr int64_t kLanes = hn::MaxLanes(kD);

// Rows go through each phase in groups, since within one row every phase waits for the one before.
constexpr int64_t kRowGroup = 4;
// Rows up to this length are transposed, so that each lane has a row of its own.
constexpr int64_t kLongestShortRow = 4;

// It may lose a NaN, which reaches the sum in any case.
struct MaxFold {
  static constexpr float kIdentity = -std::numeric_limits<float>::infinity();
  HWY_INLINE V Take(V total, V x) const { return hn::Max(total, x); }
  HWY_INLINE V Join(V a, V b) const { return hn::Max(a, b); }
  HWY_INLINE V Across(D d, V total) const { return hn::MaxOfLanes(d, total); }
};

// The first pass leaves e^shifted, or for LogSoftmax `shifted`, for the second to finish.
template <bool kLog>
struct Passes {
  static HWY_INLINE V Begin(V shifted, V power) { return kLog ? shifted : power; }
  static HWY_INLINE V Correction(V sum) { return kLog ? Log(kD, sum) : hn::Set(kD, 1) / sum; }
  static HWY_INLINE V Finish(V begun, V correction) {
    return kLog ? begun - correction : begun * correction;
  }
};

template <bool kLog>
void OfRows(const float* input, float* output, int64_t rows, int64_t length) {
  using P = Passes<kLog>;
  for (int64_t first = 0; first < rows; first += kRowGroup) {
    const int64_t group = std::min(kRowGroup, rows - first);
    V state[kRowGroup];
    for (int64_t row = 0; row < group; ++row) {
      state[row] = FoldRow(kD, input + (first + row) * length, length, MaxFold());
    }
    for (int64_t row = 0; row < group; ++row) {
      const float* x = input + (first + row) * length;
      float* y = output + (first + row) * length;
      const V largest = state[row];
      V sum = hn::Zero(kD);
      ForEachVector(kD, length, [&](size_t at, size_t lanes) NNMUX_SIMD_LAMBDA {
        const V shifted = LoadUpTo(kD, x + at, lanes) - largest;
        const V power = Exp(kD, shifted);
        sum += lanes < kLanes ? hn::IfThenElseZero(hn::FirstN(kD, lanes), power) : power;
        StoreUpTo(P::Begin(shifted, power), kD, y + at, lanes);
      });
      state[row] = P::Correction(hn::SumOfLanes(kD, sum));
    }
    for (int64_t row = 0; row < group; ++row) {
      float* y = output + (first + row) * length;
      const V correction = state[row];
      ForEachVector(kD, length, [&](size_t at, size_t lanes) NNMUX_SIMD_LAMBDA {
        StoreUpTo(P::Finish(LoadUpTo(kD, y + at, lanes), correction), kD, y + at, lanes);
      });
    }
  }
}

// Each of `lanes` adjacent columns is normalised on its own. `output` may be `input`.
template <bool kLog>
HWY_INLINE void OfColumns(const float* input, float* output, int64_t length, int64_t stride,
                          size_t lanes) {
  using P = Passes<kLog>;
  const int64_t end = length * stride;
  V largest = hn::Set(kD, MaxFold::kIdentity);
  for (int64_t at = 0; at < end; at += stride) {
    largest = hn::Max(largest, LoadUpTo(kD, input + at, lanes));
  }
  V sum = hn::Zero(kD);
  for (int64_t at = 0; at < end; at += stride) {
    const V shifted = LoadUpTo(kD, input + at, lanes) - largest;
    const V power = Exp(kD, shifted);
    sum += power;
    StoreUpTo(P::Begin(shifted, power), kD, output + at, lanes);
  }
  const V correction = P::Correction(sum);
  for (int64_t at = 0; at < end; at += stride) {
    StoreUpTo(P::Finish(LoadUpTo(kD, output + at, lanes), correction), kD, output + at, lanes);
  }
}

// Rows of 2 to kLongestShortRow elements.
template <bool kLog>
void OfShortRows(const float* input, float* output, int64_t rows, int64_t length) {
  int64_t row = 0;
  for (; row + kLanes <= rows; row += kLanes) {
    V v[kLongestShortRow];
    const float* x = input + row * length;
    if (length == 2) hn::LoadInterleaved2(kD, x, v[0], v[1]);
    if (length == 3) hn::LoadInterleaved3(kD, x, v[0], v[1], v[2]);
    if (length == 4) hn::LoadInterleaved4(kD, x, v[0], v[1], v[2], v[3]);
    auto* columns = reinterpret_cast<float*>(v);
    OfColumns<kLog>(columns, columns, length, kLanes, kLanes);
    float* y = output + row * length;
    if (length == 2) hn::StoreInterleaved2(v[0], v[1], kD, y);
    if (length == 3) hn::StoreInterleaved3(v[0], v[1], v[2], kD, y);
    if (length == 4) hn::StoreInterleaved4(v[0], v[1], v[2], v[3], kD, y);
  }
  OfRows<kLog>(input + row * length, output + row * length, rows - row, length);
}

// Units are whole vectors of columns.
template <bool kLog>
void OfColumnRange(const float* input, float* output, AxisView view, int64_t begin, int64_t end) {
  const int64_t vectors = DivideRoundingUp(view.inner, kLanes);
  for (int64_t unit = begin; unit < end; ++unit) {
    const int64_t column = unit % vectors * kLanes;
    const int64_t start = unit / vectors * view.length * view.inner + column;
    OfColumns<kLog>(input + start, output + start, view.length, view.inner, view.inner - column);
  }
}

}  // namespace

SoftmaxLoops SoftmaxForTarget(bool log) {
  return {.rows = log ? OfRows<true> : OfRows<false>,
          .short_rows = log ? OfShortRows<true> : OfShortRows<false>,
          .longest_short_row = kLongestShortRow,
          .columns = log ? OfColumnRange<true> : OfColumnRange<false>,
          .lanes = kLanes};
}

}  // namespace nnmux::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace nnmux {
namespace {

constexpr double kNanosecondsPerElement = 0.6;
constexpr double kNanosecondsPerRow = 10;

HWY_EXPORT(SoftmaxForTarget);

AxisView ViewOf(const Node& node) {
  return AxisView::Of(node.input_shape(0), node.attributes.Int("axis", -1));
}

absl::Status Check(const Node& node) {
  if (!node.HasShapes()) return absl::OkStatus();
  const AxisView view = ViewOf(node);
  // Across the innermost axis, a task takes a whole vector for each step.
  if (view.length * (view.inner > 1 ? 8 : 1) <= kLongestRow) return absl::OkStatus();
  return Unsupported("an axis of ", view.length, " is too long for one task");
}

Step MakeStep(AxisView view, const SoftmaxLoops& loops, const Environment& environment) {
  const double row_nanoseconds = kNanosecondsPerElement * static_cast<double>(view.length);
  if (view.inner > 1) {
    return environment.ParallelFor(
        view.outer * DivideRoundingUp(view.inner, loops.lanes),
        row_nanoseconds * static_cast<double>(loops.lanes),
        [view, columns = loops.columns](const Task& task, int64_t begin, int64_t end) {
          columns(task.input<float>(0), task.output<float>(), view, begin, end);
        });
  }
  const bool is_short = view.length >= 2 && view.length <= loops.longest_short_row;
  return environment.ParallelFor(
      view.outer, row_nanoseconds + (is_short ? 0 : kNanosecondsPerRow),
      [length = view.length, rows = is_short ? loops.short_rows : loops.rows](
          const Task& task, int64_t begin, int64_t end) {
        rows(task.input<float>(0) + begin * length, task.output<float>() + begin * length,
             end - begin, length);
      });
}

absl::StatusOr<Work> Resize(const Node& node, const Environment& environment) {
  const SoftmaxLoops loops = HWY_DYNAMIC_DISPATCH(SoftmaxForTarget)(node.op == "LogSoftmax");
  return Work{.steps = {MakeStep(ViewOf(node), loops, environment)}, .plain_inputs = {0}};
}

}  // namespace

void AddSoftmaxKernels(Registry& registry) {
  for (const char* op : {"Softmax", "LogSoftmax"}) {
    registry.Add({.op = op, .types = {ElementType::kFloat32}, .check = Check, .resize = Resize});
  }
}

}  // namespace nnmux
#endif
