// LayerNormalization and RMSNormalization of float32.
#include <algorithm>

#include "graph/ops/math.h"
#include "kernels/math/math.h"

// This file is read again for each target.
#ifndef NNMUX_MATH_ROW_NORM
#define NNMUX_MATH_ROW_NORM
namespace nnmux {

struct RowNorm {
  int64_t length;
  float epsilon;
  bool centers;
  // Whether they have an element for each of a row's, or just one.
  bool scale_varies;
  bool bias_varies;
};

}  // namespace nnmux
#endif

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/math/layer_norm.cc"
#include <hwy/foreach_target.h>  // Must come before the other per-target headers.

#include "kernels/math/fold-inl.h"

HWY_BEFORE_NAMESPACE();
namespace nnmux::HWY_NAMESPACE {
namespace {

using D = hn::ScalableTag<float>;
using V = hn::Vec<D>;
constexpr D kD;

// Rows go through each phase in groups, since within one row every phase waits for the one before.
constexpr int64_t kRowGroup = 4;

// Centring first avoids the cancellation in mean(x^2) - mean(x)^2.
struct SquaredDeviationFold : SumFold {
  HWY_INLINE V Take(V total, V x) const { return hn::MulAdd(x - mean, x - mean, total); }
  V mean;
};

void NormalizeRows(RowNorm norm, const Task& task, int64_t begin, int64_t end) {
  const int64_t length = norm.length;
  const float* scale = task.input<float>(1);
  const float* bias = norm.centers ? task.input<float>(2) : nullptr;
  const V one_scale = hn::Set(kD, *scale);
  const V one_bias = hn::Set(kD, bias != nullptr ? *bias : 0);
  const V count = hn::Set(kD, static_cast<float>(length));
  for (int64_t first = begin; first < end; first += kRowGroup) {
    const int64_t group = std::min(kRowGroup, end - first);
    const float* input = task.input<float>(0) + first * length;
    V means[kRowGroup];
    V factors[kRowGroup];
    for (int64_t row = 0; row < group; ++row) {
      means[row] = norm.centers ? FoldRow(kD, input + row * length, length, SumFold()) / count
                                : hn::Zero(kD);
    }
    for (int64_t row = 0; row < group; ++row) {
      const V squares =
          FoldRow(kD, input + row * length, length, SquaredDeviationFold{{}, means[row]});
      factors[row] = hn::Set(kD, 1) / hn::Sqrt(squares / count + hn::Set(kD, norm.epsilon));
    }
    for (int64_t row = 0; row < group; ++row) {
      const float* x = input + row * length;
      float* y = task.output<float>() + (first + row) * length;
      const V mean = means[row];
      const V factor = factors[row];
      ForEachVector(kD, length, [&](size_t at, size_t lanes) NNMUX_SIMD_LAMBDA {
        const V normal = (LoadUpTo(kD, x + at, lanes) - mean) * factor;
        const V times = norm.scale_varies ? LoadUpTo(kD, scale + at, lanes) : one_scale;
        const V plus = norm.bias_varies ? LoadUpTo(kD, bias + at, lanes) : one_bias;
        StoreUpTo(hn::MulAdd(normal, times, plus), kD, y + at, lanes);
      });
    }
  }
}

}  // namespace

auto* RowNormForTarget() { return NormalizeRows; }

}  // namespace nnmux::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace nnmux {
namespace {

constexpr double kNanosecondsPerElement = 0.25;
constexpr double kNanosecondsPerRow = 15;

HWY_EXPORT(RowNormForTarget);

int64_t RowLength(const Node& node) {
  const AxisView view = AxisView::Of(node.input_shape(0), node.attributes.Int("axis", -1));
  return view.length * view.inner;
}

// Whether `operand`, which broadcasts to `shape`, is one element or exactly one row.
bool IsOneOrRow(const Value& operand, const Shape& shape, int64_t length) {
  if (operand.count() == 1) return true;
  const auto first = std::find_if(operand.shape->begin(), operand.shape->end(),
                                  [](int64_t extent) { return extent != 1; });
  return operand.count() == length &&
         std::equal(first, operand.shape->end(), shape.end() - (operand.shape->end() - first));
}

absl::Status Check(const Node& node) {
  if (!node.HasShapes()) return absl::OkStatus();
  const int64_t length = RowLength(node);
  if (length > kLongestRow) return Unsupported("a row of ", length, " is too long for one task");
  for (size_t index = 1; index < node.inputs.size(); ++index) {
    if (!IsOneOrRow(*node.inputs[index], node.input_shape(0), length)) {
      return Unsupported("input ", index, " is neither one element nor one row");
    }
  }
  return absl::OkStatus();
}

absl::StatusOr<Work> Resize(const Node& node, const Environment& environment) {
  NNMUX_RETURN_IF_ERROR(Check(node));  // The shapes may have been unknown when it was prepared.
  const RowNorm norm = {.length = RowLength(node),
                        .epsilon = node.attributes.Float("epsilon", kDefaultEpsilon),
                        .centers = node.op == "LayerNormalization",
                        .scale_varies = node.inputs[1]->count() > 1,
                        .bias_varies = node.input(2) != nullptr && node.inputs[2]->count() > 1};
  return Work::Streaming(environment.ParallelFor(
      node.output()->count() / norm.length,
      kNanosecondsPerRow + kNanosecondsPerElement * static_cast<double>(norm.length),
      [norm, normalize = HWY_DYNAMIC_DISPATCH(RowNormForTarget)()](
          const Task& task, int64_t begin, int64_t end) { normalize(norm, task, begin, end); }));
}

}  // namespace

void AddLayerNormKernels(Registry& registry) {
  for (const char* op : {"LayerNormalization", "RMSNormalization"}) {
    registry.Add({.op = op, .types = {ElementType::kFloat32}, .check = Check, .resize = Resize});
  }
}

}  // namespace nnmux
#endif
