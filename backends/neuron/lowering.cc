#include "backends/neuron/lowering.h"

#include <algorithm>
#include <cmath>

#include "graph/ops/activation.h"
#include "graph/ops/movement.h"
#include "graph/rewrite/quantize.h"

namespace nnmux::neuron {
namespace {

struct FusedRange {
  Fuse code;
  float least;
  float most;
};
constexpr FusedRange kFusedRanges[] = {{kFuseNone, -HUGE_VALF, HUGE_VALF},
                                       {kFuseRelu, 0, HUGE_VALF},
                                       {kFuseRelu6, 0, 6},
                                       {kFuseRelu1, -1, 1}};

}  // namespace

Lowering::Lowering(const Graph& graph)
    : operands_(graph.value_count()), wanted_(graph.value_count()) {
  // The graph's levels are plain integers, and each node says what they stand for. In Neuron the
  // tensor does, and an operation that only moves levels must have one format on both sides.
  for (const Node* node = graph.last(); node != nullptr; node = node->previous) {
    if (node->op == "DequantizeLinear") {
      wanted_[node->inputs[0]->id] = PerTensorQuantization(*node);
    } else if (node->op == "Cast") {
      wanted_[node->inputs[0]->id] = Format{node->inputs[0]->type};
    } else if (node->attributes.Has("input_scales")) {
      const std::vector<Format> formats = QuantizedForm::Of(*node).inputs;
      for (size_t at = 0; at < formats.size(); ++at) wanted_[node->inputs[at]->id] = formats[at];
    } else if (const std::optional<Format> format = Wanted(node->output());
               format && node->op != kQuantizedLookup) {
      for (const Value* input : node->inputs) {
        if (input != nullptr && input->type == format->type) wanted_[input->id] = format;
      }
    }
  }
}

Id Lowering::Source(const Value* value, const Shape& shape, std::optional<Format> format) {
  if (const std::optional<Id> known = Find(value)) return *known;
  if (!format) format = Is8Bit(value->type) ? Wanted(value).value_or(Format{value->type}) : kFloats;
  if (value->constant) return Constant(value->constant->Reshaped(shape), *format);
  const Id id = Variable(FitOrFlatten(shape), *format);
  operands_[value->id] = id;
  program.inputs.push_back(id);
  inputs_.push_back(value);
  return id;
}

Id Lowering::Any(const Value* value) {
  return Source(value, FitOrFlatten(*value->shape), std::nullopt);
}

Id Lowering::Get(const Value* value, std::optional<Shape> shape, std::optional<Format> format) {
  if (!shape) shape = value->shape;
  const Id id = Reshape(Source(value, *shape, format), *shape);
  return format ? Relabel(id, *format) : id;
}

absl::Status Lowering::Set(const Value* value, Id operand) {
  operands_[value->id] = operand;
  return absl::OkStatus();
}

Fuse Lowering::TakeActivation(const Node& node) {
  const Value* result = node.output();
  if (!result->HasOneUse() || result->type != ElementType::kFloat32) return kFuseNone;
  const Node* user = result->consumers[0];
  const std::optional<Activation> activation = Activation::OfNode(*user);
  if (!activation || activation->kind != Activation::Kind::kClamp) return kFuseNone;
  const std::optional<Fuse> code = FuseFor(activation->alpha, activation->beta);
  if (code) taken_.insert(user);
  return code.value_or(kFuseNone);
}

Shape FitOrFlatten(const Shape& shape) {
  return shape.size() <= kMostAxes ? shape : Shape{ElementCount(shape)};
}

std::pair<Shape, int> FitAround(const Shape& shape, int axis) {
  if (shape.size() <= kMostAxes) return {shape, axis};
  const AroundAxis around(shape, axis);
  return {{around.outer, around.extent, around.inner}, 1};
}

std::array<Shape, 3> FitBroadcast(const Shape& left, const Shape& right, const Shape& output) {
  std::array<Shape, 3> whole = {left, right, output};
  if (output.size() <= kMostAxes) return whole;
  for (Shape& shape : whole) shape.insert(shape.begin(), output.size() - shape.size(), 1);
  // Neighbouring axes along which the same operands repeat become one.
  std::array<Shape, 3> merged;
  for (size_t axis = 0; axis < output.size(); ++axis) {
    if (output[axis] == 1) continue;
    const auto is_alike = [&](size_t side) {
      return (merged[side].back() == 1) == (whole[side][axis] == 1);
    };
    const bool joins = !merged[2].empty() && is_alike(0) && is_alike(1);
    for (size_t side = 0; side < whole.size(); ++side) {
      if (!joins) merged[side].push_back(1);
      merged[side].back() *= whole[side][axis];
    }
  }
  return merged;
}

std::optional<Fuse> FuseFor(float least, float most) {
  for (const FusedRange& range : kFusedRanges) {
    if (range.least == least && range.most == most) return range.code;
  }
  return std::nullopt;
}

Id WithLimits(Lowering& lowering, const QuantizedForm& form, absl::FunctionRef<Id(Fuse)> build) {
  const Format& format = form.output;
  for (const FusedRange& range : kFusedRanges) {
    if (format.Level(range.least) == form.least && format.Level(range.most) == form.most) {
      return build(range.code);
    }
  }
  const Id raised =
      lowering.Op(op::kMaximum, {build(kFuseNone), lowering.Element(form.least, format)});
  return lowering.Op(op::kMinimum, {raised, lowering.Element(form.most, format)});
}

}  // namespace nnmux::neuron
