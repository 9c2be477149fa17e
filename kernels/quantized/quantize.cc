// QuantizeLinear and DequantizeLinear, exactly as ONNX defines them.
#include <limits>

#include "base/checked.h"
#include "graph/ops/quantized.h"
#include "kernels/quantized/quantized.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/quantized/quantize.cc"
#include "hwy/foreach_target.h"
#include "hwy/highway.h"
#include "kernels/quantized/levels-inl.h"

#ifndef NNMUX_QUANTIZE_RUN
#define NNMUX_QUANTIZE_RUN
namespace nnmux::quantized {
namespace {

// Consecutive elements that share one scale and zero point or, if `varies`, have consecutive ones.
struct Run {
  int64_t first;
  int64_t count;
  int64_t first_scale;
  bool varies;
};

using ConvertRun = void (*)(const Task& task, const Run& run);

}  // namespace
}  // namespace nnmux::quantized
#endif

HWY_BEFORE_NAMESPACE();
namespace nnmux::quantized::HWY_NAMESPACE {
namespace {

template <typename D, typename T>
HWY_INLINE auto LoadAsInts(D /*floats*/, const T* from) {
  const hn::RebindToSigned<D> ints;
  if constexpr (sizeof(T) == 4) {
    return hn::LoadU(ints, from);
  } else {
    return hn::PromoteTo(ints, hn::LoadU(hn::Rebind<T, D>(), from));
  }
}

// Converts whole vectors of `D` from element `at` of the run on, and returns where it stopped.
template <bool kQuantize, typename T, typename D>
HWY_INLINE int64_t ConvertVectors(D floats, const Task& task, const Run run, int64_t at) {
  const hn::RebindToSigned<D> ints;
  const auto* input = task.input<std::conditional_t<kQuantize, float, T>>(0) + run.first;
  auto* output = task.output<std::conditional_t<kQuantize, T, float>>() + run.first;
  const float* scales = task.input<float>(1) + run.first_scale;
  const T* zero_points = task.inputs[2] != nullptr ? task.input<T>(2) + run.first_scale : nullptr;
  auto scale = hn::Set(floats, *scales);
  auto zero_point = hn::Set(ints, zero_points != nullptr ? *zero_points : 0);
  for (const int64_t lanes = hn::Lanes(floats); at + lanes <= run.count; at += lanes) {
    if (HWY_UNLIKELY(run.varies)) {
      scale = hn::LoadU(floats, scales + at);
      if (zero_points != nullptr) zero_point = LoadAsInts(floats, zero_points + at);
    }
    if constexpr (kQuantize) {
      const auto steps = NearestSteps(hn::LoadU(floats, input + at), scale);
      // DemoteTo saturates, but on x86 it wraps bytes from 2^15 on.
      const auto level =
          hn::Min(hn::Add(steps, zero_point), hn::Set(ints, std::numeric_limits<T>::max()));
      const hn::Rebind<T, D> narrow;
      hn::StoreU(hn::DemoteTo(narrow, level), narrow, output + at);
    } else {
      const auto steps = hn::Sub(LoadAsInts(floats, input + at), zero_point);
      hn::StoreU(hn::Mul(hn::ConvertTo(floats, steps), scale), floats, output + at);
    }
  }
  return at;
}

// The same for bytes with one scale. Narrowing four vectors at once costs no more than one.
template <typename T>
HWY_INLINE int64_t QuantizeToWholeVectors(const Task& task, const Run run) {
  constexpr int kOffset = std::is_signed_v<T> ? 128 : 0;
  const float* input = task.input<float>(0) + run.first;
  uint8_t* output = task.output<uint8_t>() + run.first;
  const FloatVector scale = hn::Set(kFloats, task.input<float>(1)[run.first_scale]);
  const IntVector zero_level =
      hn::Set(kInts, kOffset + (task.inputs[2] != nullptr ? task.input<T>(2)[run.first_scale] : 0));
  int64_t at = 0;
  for (; at + 4 * kLanes <= run.count; at += 4 * kLanes) {
    IntVector levels[4];
#pragma GCC unroll 4
    for (int v = 0; v < 4; ++v) {
      levels[v] = NearestSteps(hn::LoadU(kFloats, input + at + v * kLanes), scale) + zero_level;
    }
    const ByteVector bytes = NarrowBlocks(levels[0], levels[1], levels[2], levels[3]);
    hn::StoreU(TransposeLanes<kLanes / 4>(hn::Xor(bytes, hn::Set(kBytes, kOffset))), kBytes,
               output + at);
  }
  return at;
}

template <bool kQuantize, typename T>
void Convert(const Task& task, const Run& run) {
  int64_t done = 0;
  if constexpr (kQuantize && sizeof(T) == 1) {
    if (!run.varies) done = QuantizeToWholeVectors<T>(task, run);
  }
  done = ConvertVectors<kQuantize, T>(hn::ScalableTag<float>(), task, run, done);
  ConvertVectors<kQuantize, T>(hn::CappedTag<float, 1>(), task, run, done);
}

template <typename T>
ConvertRun ConverterOf(bool quantize) {
  return quantize ? Convert<true, T> : Convert<false, T>;
}

ConvertRun FindConverter(bool quantize, ElementType type) {
  if (type == ElementType::kInt8) return ConverterOf<int8_t>(quantize);
  if (type == ElementType::kUint8) return ConverterOf<uint8_t>(quantize);
  if (type == ElementType::kInt16) return ConverterOf<int16_t>(quantize);
  if (type == ElementType::kUint16) return ConverterOf<uint16_t>(quantize);
  return Convert<false, int32_t>;
}

}  // namespace
}  // namespace nnmux::quantized::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace nnmux::quantized {
namespace {

HWY_EXPORT(FindConverter);

// The longest run that starts at element `first`.
Run RunFrom(const ScaleLayout& layout, int64_t first) {
  if (layout.kind == ScaleLayout::Kind::kPerTensor) {
    return {first, std::numeric_limits<int64_t>::max(), 0, false};
  }
  const int64_t inner = first % layout.inner;
  const int64_t along = first / layout.inner % layout.extent;
  if (layout.kind == ScaleLayout::Kind::kPerAxis) {
    if (layout.inner == 1) return {first, layout.extent - along, along, true};
    return {first, layout.inner - inner, along, false};
  }
  const int64_t outer = first / layout.inner / layout.extent;
  const int64_t block =
      outer * DivideRoundingUp(layout.extent, layout.block) + along / layout.block;
  if (layout.inner > 1) return {first, layout.inner - inner, block * layout.inner + inner, true};
  return {first, std::min(layout.block - along % layout.block, layout.extent - along), block,
          false};
}

absl::StatusOr<Work> ResizeConversion(const Node& node, const Environment& environment) {
  NNMUX_ASSIGN_OR_RETURN(const ScaleLayout layout, ResolveScaleLayout(node));
  const bool quantize = node.op == "QuantizeLinear";
  const ConvertRun convert = HWY_DYNAMIC_DISPATCH(FindConverter)(
      quantize, quantize ? node.output()->type : node.inputs[0]->type);
  // A run costs about 20 ns to find, start and finish.
  const double nanoseconds = 0.15 + 20.0 / static_cast<double>(RunFrom(layout, 0).count);
  return Work::Streaming(environment.ParallelFor(node.output()->count(), nanoseconds,
                                                 [=](const Task& task, int64_t begin, int64_t end) {
                                                   while (begin < end) {
                                                     Run run = RunFrom(layout, begin);
                                                     run.count = std::min(run.count, end - begin);
                                                     convert(task, run);
                                                     begin += run.count;
                                                   }
                                                 }));
}

}  // namespace

void AddQuantizeKernels(Registry& registry) {
  registry.Add({.op = "QuantizeLinear", .resize = ResizeConversion});
  registry.Add({.op = "DequantizeLinear", .resize = ResizeConversion});
  registry.Add({.op = "nnmux::DequantizeConstant", .resize = ResizeConversion});
}

}  // namespace nnmux::quantized
#endif
