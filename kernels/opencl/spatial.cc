// Pools, the end of a ConvTranspose, Resize and Gather.
#include <algorithm>
#include <cstdlib>

#include "graph/ops/dense_fused.h"
#include "graph/ops/movement.h"
#include "graph/ops/pooling.h"
#include "kernels/opencl/nodes.h"
#include "kernels/spatial/resize_taps.h"

namespace nnmux::opencl {
namespace {

absl::StatusOr<Sweep> SweepOf(const WindowAxis& axis) {
  if (std::max({axis.kernel, axis.stride, axis.dilation}) > kMostWindowExtent ||
      std::max(std::abs(axis.pad_begin), std::abs(axis.pad_end)) > kMostPadding) {
    return OverLimit("a window's taps, stride and dilation may be ", kMostWindowExtent,
                     " and its padding ", kMostPadding, ", but are ",
                     ToString(Ints{axis.kernel, axis.stride, axis.dilation}), " and ",
                     ToString(Ints{axis.pad_begin, axis.pad_end}));
  }
  return Sweep{static_cast<int>(axis.input),    DivisorOf(axis.output),
               DivisorOf(axis.kernel),          static_cast<int>(axis.stride),
               static_cast<int>(axis.dilation), static_cast<int>(axis.pad_begin),
               static_cast<int>(axis.pad_end)};
}

double TapsOf(const Sweeps& sweeps) { return sweeps.y.taps.value * sweeps.x.taps.value; }

Launch Resample(Planner& planner, const AroundAxis& input, const ResizeTaps& taps, float outside,
                Place from, Place to) {
  const int64_t outputs = std::ssize(taps.positions) / taps.per_output;
  const ResampleArguments p{.input = static_cast<int>(input.extent),
                            .output = DivisorOf(outputs),
                            .inner = static_cast<int>(input.inner),
                            .quads = DivisorOf(QuadsIn(input.inner)),
                            .taps = static_cast<int>(taps.per_output),
                            .outside = outside};
  return {.kernel = "resample",
          .arguments = BytesOf(p),
          .places = {planner.Table(taps.positions), planner.Table(taps.weights), from, to},
          .items = input.outer * outputs * p.quads.value,
          .cost = 32.0 * (p.taps + 1)};
}

}  // namespace

absl::StatusOr<Sweeps> SweepsOf(Window window) {
  if (window.size() > 2) return Unsupported("it has ", window.size(), " axes, expected 1 or 2");
  window.insert(window.begin(), 2 - window.size(), WindowAxis{});
  NNMUX_ASSIGN_OR_RETURN(const Sweep y, SweepOf(window[0]));
  NNMUX_ASSIGN_OR_RETURN(const Sweep x, SweepOf(window[1]));
  return Sweeps{y, x};
}

absl::StatusOr<Methods> PlanPool(Planner& planner, const Node& node) {
  NNMUX_ASSIGN_OR_RETURN(const Window window, PoolWindow(node));
  NNMUX_ASSIGN_OR_RETURN(const Sweeps sweeps, SweepsOf(window));
  const int64_t channels = node.output_shape().back();
  const WindowArguments p{.y = sweeps.y,
                          .x = sweeps.x,
                          .channels = static_cast<int>(channels),
                          .quads = DivisorOf(QuadsIn(channels)),
                          .averages = node.op == kChannelsLastAveragePool,
                          .counts_padding = node.attributes.Int("count_include_pad") != 0};
  return WithGroupSizes(
      {.launches = {{.kernel = "pool",
                     .arguments = BytesOf(p),
                     .places = {planner.PlaceOf(node.inputs[0]), planner.PlaceOf(node.output())},
                     .items = node.output()->count() / channels * p.quads.value,
                     .cost = 16 * (TapsOf(sweeps) + 4)}}});
}

absl::StatusOr<Methods> PlanOverlapAdd(Planner& planner, const Node& node) {
  NNMUX_ASSIGN_OR_RETURN(const ConvGeometry conv, ResolveOverlapAdd(node));
  NNMUX_ASSIGN_OR_RETURN(const Sweeps sweeps, SweepsOf(conv.window));
  const OverlapAddArguments p{.y = sweeps.y,
                              .x = sweeps.x,
                              .groups = DivisorOf(conv.groups),
                              .width = DivisorOf(conv.output_channels / conv.groups),
                              .has_bias = node.input(1) != nullptr};
  return WithGroupSizes(
      {.launches = {{.kernel = "overlap_add",
                     .arguments = BytesOf(p),
                     .places = {planner.PlaceOf(node.inputs[0]), planner.PlaceOf(node.input(1)),
                                planner.PlaceOf(node.output())},
                     .items = node.output()->count(),
                     .cost = 32 * (TapsOf(sweeps) + 1)}}});
}

absl::StatusOr<Methods> PlanResize(Planner& planner, const Node& node) {
  NNMUX_ASSIGN_OR_RETURN(const ResizeOptions options, ReadResizeOptions(node.attributes));
  NNMUX_ASSIGN_OR_RETURN(const std::vector<ResizeAxis> axes, ResolveResize(node));
  const std::vector<size_t> order = OrderOfResizePasses(axes);
  Shape shape = node.input_shape(0);
  Place from = planner.PlaceOf(node.inputs[0]);
  const Place output = planner.PlaceOf(node.output());
  Method method;
  if (order.empty()) {
    const Shape line = {1, ElementCount(shape)};
    method.launches = {Resample(planner, AroundAxis(line, 0), {.positions = {0}}, 0, from, output)};
  }
  for (const size_t axis : order) {
    NNMUX_ASSIGN_OR_RETURN(const ResizeTaps taps, ComputeResizeTaps(options, axes[axis]));
    const AroundAxis input(shape, axis);
    shape[axis] = axes[axis].output;
    const size_t bytes = ElementCount(shape) * planner.traits.element_bytes();
    const Place to = axis == order.back() ? output : AddScratch(method, bytes);
    method.launches.push_back(
        Resample(planner, input, taps, options.extrapolation_value, from, to));
    from = to;
  }
  return WithGroupSizes(method);
}

absl::StatusOr<Methods> PlanGather(Planner& planner, const Node& node) {
  NNMUX_ASSIGN_OR_RETURN(const int axis, AxisOf(node));
  const AroundAxis input(node.input_shape(0), axis);
  ResizeTaps taps;
  taps.positions.reserve(node.inputs[1]->count());
  for (const int64_t index : node.constant(1)->ToInts()) {
    if (index < -input.extent || index >= input.extent) {
      return Invalid("index ", index, " is out of range for an extent of ", input.extent);
    }
    taps.positions.push_back(static_cast<int32_t>(index < 0 ? index + input.extent : index));
  }
  return WithGroupSizes(
      {.launches = {Resample(planner, input, taps, 0, planner.PlaceOf(node.inputs[0]),
                             planner.PlaceOf(node.output()))}});
}

}  // namespace nnmux::opencl
