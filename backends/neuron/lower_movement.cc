// The operators that move elements, of floats and of levels, and Resize.
#include <algorithm>

#include "backends/neuron/lowering.h"
#include "graph/ops/movement.h"
#include "graph/ops/resize.h"
#include "graph/ops/strided_copy.h"

namespace nnmux::neuron {
namespace {

// Calls `step` with a tensor that has the elements of `shape`, and the axes that it is to work on.
// That is all of them at once if Neuron has so many, and otherwise each that `changes` in turn, as
// the middle one of three. `step` is given the axis of `shape` for each of its own, or -1.
Id AlongAxes(Lowering& l, Id x, Shape shape, absl::FunctionRef<bool(size_t)> changes,
             absl::FunctionRef<Id(Id, const Ints&)> step) {
  if (shape.empty()) return x;
  if (shape.size() <= kMostAxes) return step(l.Reshape(x, shape), AllAxes(shape.size()));
  for (int axis = 0; axis < std::ssize(shape); ++axis) {
    if (!changes(axis)) continue;
    x = step(l.Reshape(x, FitAround(shape, axis).first), {-1, axis, -1});
    shape[axis] = l.shape(x)[1];
  }
  return x;
}

absl::Status LowerTranspose(Lowering& l, const Node& node) {
  return l.Set(node.output(), l.Transpose(l.Any(node.inputs[0]), node.input_shape(0),
                                          node.attributes.IntList("perm")));
}

absl::Status LowerConcat(Lowering& l, const Node& node) {
  NNMUX_ASSIGN_OR_RETURN(const int given, AxisOf(node));
  const auto [shape, axis] = FitAround(node.output_shape(), given);
  std::optional<Format> format = l.Wanted(node.output());
  std::vector<Id> inputs;
  for (const Value* input : node.inputs) {
    if (input->count() == 0) continue;
    inputs.push_back(l.Get(input, FitAround(*input->shape, given).first, format));
    format = l.format(inputs[0]);
  }
  if (inputs.size() == 1) return l.Set(node.output(), inputs[0]);
  inputs.push_back(l.Int(axis));
  return l.Set(node.output(), l.Op(op::kConcatenation, inputs, shape));
}

// `region` has one loop for each axis of `shape`.
Id Cut(Lowering& l, Id x, const Shape& shape, const CopyRegion& region) {
  const Ints strides = RowMajorStrides(shape);
  const auto changes = [&](size_t axis) {
    return region.axes[axis].extent != shape[axis] || region.axes[axis].from != strides[axis];
  };
  return AlongAxes(l, x, shape, changes, [&](Id input, const Ints& axes) {
    Shape output = l.shape(input);
    Ints begins(axes.size(), 0);
    Ints ends = output;
    Ints steps(axes.size(), 1);
    int64_t open_ends = 0;
    for (size_t at = 0; at < axes.size(); ++at) {
      const int64_t axis = axes[at];
      if (axis < 0) continue;
      output[at] = region.axes[axis].extent;
      begins[at] = region.from / strides[axis] % shape[axis];
      if (output[at] > 1) steps[at] = region.axes[axis].from / strides[axis];
      ends[at] = begins[at] + (output[at] - 1) * steps[at] + (steps[at] > 0 ? 1 : -1);
      // An end of -1 would count from the back.
      if (ends[at] < 0) open_ends |= 1 << at;
    }
    return l.Op(op::kStridedSlice,
                {input, l.IntList(begins), l.IntList(ends), l.IntList(steps), l.Int(0),
                 l.Int(open_ends), l.Int(0)},
                output);
  });
}

template <CopyRegions (*kRegions)(const Node&)>
absl::Status LowerCuts(Lowering& l, const Node& node) {
  for (const CopyRegion& region : kRegions(node)) {
    if (region.count() == 0) continue;
    NNMUX_RETURN_IF_ERROR(l.Set(node.outputs[region.output],
                                Cut(l, l.Any(node.inputs[0]), node.input_shape(0), region)));
  }
  return absl::OkStatus();
}

absl::Status LowerGather(Lowering& l, const Node& node) {
  NNMUX_ASSIGN_OR_RETURN(const int given, AxisOf(node));
  auto [shape, axis] = FitAround(node.input_shape(0), given);
  const Id x = l.Get(node.inputs[0], shape);
  Ints indices = node.constant(1)->ToInts();
  for (int64_t& index : indices) {
    if (index < -shape[axis] || index >= shape[axis]) {
      return Invalid("an index is ", index, ", expected one within ", shape[axis]);
    }
    if (index < 0) index += shape[axis];
  }
  shape[axis] = std::ssize(indices);
  return l.Set(node.output(), l.Op(op::kGather, {x, l.Int(axis), l.IntList(indices)}, shape));
}

absl::Status LowerPad(Lowering& l, const Node& node) {
  if (const std::string_view mode = node.attributes.String("mode", "constant");
      mode != "constant") {
    return Unsupported("its mode is ", Quoted(mode), ", expected constant");
  }
  const Shape& shape = node.input_shape(0);
  const Ints pads = node.constant(1)->ToInts();
  if (std::ranges::any_of(pads, [](int64_t pad) { return pad < 0; })) {
    return Unsupported("its pads are ", ToString(pads), ", expected none below 0");
  }
  Ints padded = node.input(3) != nullptr ? node.constant(3)->ToInts() : AllAxes(shape.size());
  NNMUX_ASSIGN_OR_RETURN(padded, DistinctAxes(padded, shape.size()));
  Ints before(shape.size());
  for (size_t at = 0; at < padded.size(); ++at) before[padded[at]] = pads[at];
  const double value = node.input(2) != nullptr ? node.constant(2)->DoubleAt(0) : 0;

  const auto changes = [&](size_t axis) { return node.output_shape()[axis] != shape[axis]; };
  const auto pad = [&](Id x, const Ints& axes) {
    Shape output = l.shape(x);
    Ints pairs(2 * axes.size());
    for (size_t at = 0; at < axes.size(); ++at) {
      if (axes[at] < 0) continue;
      output[at] = node.output_shape()[axes[at]];
      pairs[2 * at] = before[axes[at]];
      pairs[2 * at + 1] = output[at] - shape[axes[at]] - before[axes[at]];
    }
    const Id table = l.Reshape(l.IntList(pairs), {std::ssize(axes), 2});
    if (value == l.format(x).zero_point) return l.Op(op::kPad, {x, table}, output);
    const Id filler = Is8Bit(node.output()->type) ? l.Int(static_cast<int64_t>(value))
                                                  : l.Float(static_cast<float>(value));
    return l.Op(op::kPadV2, {x, table, filler}, output);
  };
  return l.Set(node.output(), AlongAxes(l, l.Any(node.inputs[0]), shape, changes, pad));
}

// Tile and Expand.
absl::Status LowerRepetition(Lowering& l, const Node& node) {
  const Shape& whole = node.output_shape();
  Shape shape = node.input_shape(0);
  shape.insert(shape.begin(), whole.size() - shape.size(), 1);
  const auto changes = [&](size_t axis) { return whole[axis] != shape[axis]; };
  const auto tile = [&](Id x, const Ints& axes) {
    Shape output = l.shape(x);
    Ints times(axes.size(), 1);
    for (size_t at = 0; at < axes.size(); ++at) {
      if (axes[at] >= 0) times[at] = whole[axes[at]] / shape[axes[at]];
      output[at] *= times[at];
    }
    return l.Op(op::kTile, {x, l.IntList(times)}, output);
  };
  return l.Set(node.output(), AlongAxes(l, l.Any(node.inputs[0]), shape, changes, tile));
}

// Runs an operation on channels-last images between two sets of planes.
Id OnPlanes(Lowering& l, OperationKind kind, std::vector<Id> inputs, const Shape& input,
            const Shape& output) {
  const Ints order = ToChannelsLast(4);
  inputs[0] = l.Reshape(l.Transpose(inputs[0], input, order), Permuted(input, order));
  const Shape image = Permuted(output, order);
  return l.Transpose(l.Op(kind, std::move(inputs), image), image, Inverse(order));
}

absl::Status LowerBlocks(Lowering& l, const Node& node) {
  const bool to_space = node.op == "DepthToSpace";
  Shape input = node.input_shape(0);
  Shape output = node.output_shape();
  // Neuron's order is DCR, which CRD is too once each spatial channel is an image of its own.
  if (node.attributes.String("mode") == "CRD") {
    const int64_t channels = (to_space ? output : input)[1];
    for (Shape* shape : {&input, &output}) {
      (*shape)[0] *= channels;
      (*shape)[1] /= channels;
    }
  }
  return l.Set(
      node.output(),
      OnPlanes(l, to_space ? op::kDepthToSpace : op::kSpaceToDepth,
               {l.Any(node.inputs[0]), l.Int(node.attributes.Int("blocksize"))}, input, output));
}

enum class Sampling { kFromCorner, kAlignCorners, kHalfPixel };

// Neuron's way of placing an axis's samples that gives the same as `options`.
std::optional<Sampling> SamplingOf(const ResizeOptions& options, const ResizeAxis& axis) {
  using enum ResizeOptions::Coordinates;
  using enum ResizeOptions::Rounding;
  if (axis.scale * static_cast<double>(axis.input) != static_cast<double>(axis.output) &&
      axis.scale != static_cast<double>(axis.output) / static_cast<double>(axis.input)) {
    return std::nullopt;
  }
  const bool is_linear = options.filter == ResizeOptions::Filter::kLinear;
  if (options.coordinates == kAsymmetric && (is_linear || options.rounding == kFloor)) {
    return Sampling::kFromCorner;
  }
  if (options.coordinates == kAlignCorners && (is_linear || options.rounding == kHalfUp)) {
    return Sampling::kAlignCorners;
  }
  if (options.coordinates != kHalfPixel && options.coordinates != kHalfPixelSymmetric &&
      (options.coordinates != kPytorchHalfPixel || axis.output == 1)) {
    return std::nullopt;
  }
  if (is_linear || options.rounding == kHalfUp) return Sampling::kHalfPixel;
  // Growing by a whole factor meets no tie.
  if (options.rounding == kHalfDown && axis.output % axis.input == 0) return Sampling::kFromCorner;
  return std::nullopt;
}

absl::Status LowerResize(Lowering& l, const Node& node) {
  NNMUX_ASSIGN_OR_RETURN(const ResizeOptions options, ReadResizeOptions(node.attributes));
  NNMUX_ASSIGN_OR_RETURN(const std::vector<ResizeAxis> axes, ResolveResize(node));
  if (options.filter == ResizeOptions::Filter::kCubic || options.antialias) {
    return Unsupported("Neuron has no cubic or antialiasing filter");
  }
  const auto stays = [&](size_t axis) { return axes[axis].scale == 1; };
  if (axes.size() != 4 || !stays(0) || !(stays(1) || stays(3))) {
    return Unsupported("it resizes ", ToString(node.input_shape(0)), " to ",
                       ToString(node.output_shape()),
                       ", expected only an image's height and width");
  }
  const bool is_last = stays(3);
  const ResizeAxis& y = axes[is_last ? 1 : 2];
  const ResizeAxis& x = axes[is_last ? 2 : 3];
  const Id input = l.Get(node.inputs[0]);
  const std::optional<Sampling> sampling = SamplingOf(options, y);
  if (!sampling || sampling != SamplingOf(options, x)) {
    return Unsupported("Neuron has no such placing or rounding of its samples");
  }
  const bool is_linear = options.filter == ResizeOptions::Filter::kLinear;
  const OperationKind kind = is_linear ? op::kResizeBilinear : op::kResizeNearest;
  std::vector<Id> inputs = {input, l.Int(x.output), l.Int(y.output), l.Bool(false)};
  if (sampling != Sampling::kFromCorner) {
    inputs.insert(inputs.end(), {l.Bool(sampling == Sampling::kAlignCorners),
                                 l.Bool(sampling == Sampling::kHalfPixel)});
  }
  return l.Set(node.output(),
               is_last ? l.Op(kind, inputs, node.output_shape())
                       : OnPlanes(l, kind, inputs, node.input_shape(0), node.output_shape()));
}

constexpr Data kAny = Data::kFloatsOrLevels;

constexpr NodeLowering kLowerings[] = {
    {"Concat", LowerConcat, kAny},
    {"DepthToSpace", LowerBlocks, kAny},
    {"Expand", LowerRepetition, kAny},
    {"Gather", LowerGather, kAny, {1}},
    {"Pad", LowerPad, kAny, {2}},
    {"Resize", LowerResize, kAny},
    {"Slice", LowerCuts<SliceRegions>, kAny},
    {"SpaceToDepth", LowerBlocks, kAny},
    {"Split", LowerCuts<SplitRegions>, kAny},
    {"Tile", LowerRepetition, kAny},
    {"Transpose", LowerTranspose, kAny},
};

}  // namespace

std::span<const NodeLowering> MovementLowerings() { return kLowerings; }

}  // namespace nnmux::neuron
