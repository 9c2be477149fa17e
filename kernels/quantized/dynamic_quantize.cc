// DynamicQuantizeLinear, in two steps: each task finds the range of its part, and then quantises
// that part by the range of all.
#include <algorithm>
#include <cmath>
#include <limits>

#include "kernels/quantized/quantized.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/quantized/dynamic_quantize.cc"
#include "hwy/foreach_target.h"
#include "hwy/highway.h"
#include "kernels/quantized/levels-inl.h"

HWY_BEFORE_NAMESPACE();
namespace nnmux::quantized::HWY_NAMESPACE {
namespace {

// It always includes zero. Both ends are NaN if any element is.
struct Range {
  float low = 0;
  float high = 0;
};

// Four vectors from the first `count` elements, and then zeros.
HWY_INLINE void LoadFour(const float* from, int64_t count, FloatVector (&to)[4]) {
  NNMUX_UNROLLED
  for (int64_t v = 0; v < 4; ++v) {
    to[v] = v * kLanes < count ? LoadUpTo(kFloats, from + v * kLanes, count - v * kLanes)
                               : hn::Zero(kFloats);
  }
}

Range RangeOf(const float* input, int64_t count) {
  FloatVector low = hn::Zero(kFloats);
  FloatVector high = low;
  auto ordered = hn::Eq(low, low);
  ForEachVector(kBytes, count, [&](int64_t at, int64_t lanes) NNMUX_SIMD_LAMBDA {
    FloatVector x[4];
    LoadFour(input + at, lanes, x);
    low = hn::Min(low, hn::Min(hn::Min(x[0], x[1]), hn::Min(x[2], x[3])));
    high = hn::Max(high, hn::Max(hn::Max(x[0], x[1]), hn::Max(x[2], x[3])));
    // A sum of magnitudes is NaN only if one of them is.
    const FloatVector sum = (hn::Abs(x[0]) + hn::Abs(x[1])) + (hn::Abs(x[2]) + hn::Abs(x[3]));
    ordered = hn::And(ordered, hn::Eq(sum, sum));
  });
  constexpr float kNan = std::numeric_limits<float>::quiet_NaN();
  if (!hn::AllTrue(kFloats, ordered)) return {kNan, kNan};
  return {hn::GetLane(hn::MinOfLanes(kFloats, low)), hn::GetLane(hn::MaxOfLanes(kFloats, high))};
}

Range Join(const Range* parts, int64_t count) {
  Range all;
  for (const Range& part : std::span(parts, count)) {
    if (std::isnan(part.low)) return part;
    all = {std::min(all.low, part.low), std::max(all.high, part.high)};
  }
  return all;
}

void Quantize(const float* input, int64_t count, float scale, uint8_t zero, uint8_t* output) {
  ForEachVector(kBytes, count, [&](int64_t at, int64_t lanes) NNMUX_SIMD_LAMBDA {
    FloatVector x[4];
    LoadFour(input + at, lanes, x);
    IntVector levels[4];
    NNMUX_UNROLLED
    for (int64_t v = 0; v < 4; ++v) {
      levels[v] = hn::Add(NearestSteps(x[v], hn::Set(kFloats, scale)), hn::Set(kInts, zero));
    }
    StoreUpTo(TransposeLanes<kLanes / 4>(NarrowBlocks(levels[0], levels[1], levels[2], levels[3])),
              kBytes, output + at, lanes);
  });
}

Work DynamicQuantize(int64_t count, const Environment& environment) {
  // Half a nanosecond for each vector to find the range, and twice that to divide.
  const TaskSplit split = environment.Split(count, 2.0 / kLanes);
  const auto measure = [split](const Task& task) {
    const int64_t begin = split.begin(task.index);
    task.scratch<Range>()[task.index] =
        RangeOf(task.input<float>(0) + begin, split.end(task.index) - begin);
  };
  const auto quantize = [split](const Task& task) {
    const auto [low, high] = Join(task.scratch<Range>(), split.tasks);
    const float scale = high == low ? 1 : (high - low) / 255;
    const float steps = -low / scale;
    const auto zero = static_cast<uint8_t>(steps > 0 ? std::nearbyint(std::min(steps, 255.0F)) : 0);
    if (task.index == 0) {
      *task.output<float>(1) = scale;
      *task.output<uint8_t>(2) = zero;
    }
    const int64_t begin = split.begin(task.index);
    Quantize(task.input<float>(0) + begin, split.end(task.index) - begin, scale, zero,
             task.output<uint8_t>() + begin);
  };
  Work work = Work::Streaming({split.tasks, measure});
  work.steps.push_back({split.tasks, quantize});
  work.scratch_bytes = split.tasks * sizeof(Range);
  return work;
}

}  // namespace
}  // namespace nnmux::quantized::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace nnmux::quantized {
namespace {

HWY_EXPORT(DynamicQuantize);

absl::StatusOr<Work> Resize(const Node& node, const Environment& environment) {
  return HWY_DYNAMIC_DISPATCH(DynamicQuantize)(node.inputs[0]->count(), environment);
}

}  // namespace

void AddDynamicQuantizeKernel(Registry& registry) {
  registry.Add({.op = "DynamicQuantizeLinear", .resize = Resize});
}

}  // namespace nnmux::quantized
#endif
