// Puts pools and Resize into the layout of the convolutions around them.
#include "backends/cpu/rules/rules.h"
#include "base/checked.h"
#include "graph/ops/movement.h"
#include "graph/ops/pooling.h"

namespace nnmux {
namespace {

// A task takes at least 64 outputs, and with more taps than this it would pass 100 µs.
constexpr int64_t kMostTapsAtOnce = 2048;

// The attributes of a pool that does only what `attributes` say of `axis`.
Attributes AlongOneAxis(Attributes attributes, size_t axis, size_t axes) {
  for (const std::string_view name : {"dilations", "kernel_shape", "pads", "strides"}) {
    Ints values = attributes.IntList(name);
    for (size_t index = 0; index < values.size(); ++index) {
      if (index % axes != axis) values[index] = name == "pads" ? 0 : 1;
    }
    attributes.Set(name, values);
  }
  return attributes;
}

// Maxima and averages over a box can be taken one axis after another.
Value* ChannelsLastPool(Builder& builder, const Node& node, Value* image) {
  const std::string_view op =
      node.op == "MaxPool" ? kChannelsLastMaxPool : kChannelsLastAveragePool;
  const Ints kernel = node.attributes.IntList("kernel_shape");
  int64_t taps = 1;
  for (const int64_t extent : kernel) taps = SaturatingMultiply(taps, extent);
  if (taps <= kMostTapsAtOnce) return builder.Op(op, {image}, node.attributes);
  for (size_t axis = 0; axis < kernel.size(); ++axis) {
    image = builder.Op(op, {image}, AlongOneAxis(node.attributes, axis, kernel.size()));
  }
  return image;
}

bool LowerPool(Builder& builder, Node& node) {
  const bool needs_indices = node.output(1) != nullptr && !node.output(1)->IsUnused();
  if (needs_indices || node.input(0)->type == ElementType::kFloat64) return false;
  const Ints permutation = ToChannelsLast(node.attributes.IntList("kernel_shape").size() + 2);
  Value* pooled = ChannelsLastPool(builder, node, builder.Transpose(node.input(0), permutation));
  return builder.Replace(node, {builder.Transpose(pooled, Inverse(permutation)), nullptr});
}

// Resize works in any layout: its `axes` say where the scales and sizes apply.
bool MoveTransposePastResize(Builder& builder, Node& node) {
  const Node* transpose = node.input(0)->ProducerIf("Transpose");
  if (transpose == nullptr) return false;
  const Ints permutation = transpose->attributes.IntList("perm");
  if (permutation.empty()) return false;
  const absl::StatusOr<Ints> axes =
      DistinctAxes(node.attributes.IntList("axes"), permutation.size());
  if (!axes.ok()) return false;
  Attributes attributes = node.attributes;
  attributes.Set("axes", axes->empty() ? permutation : Permuted(permutation, *axes));
  Values inputs = node.inputs;
  inputs[0] = transpose->input(0);
  Value* resized = builder.Op("Resize", std::move(inputs), std::move(attributes));
  return builder.Replace(node, {builder.Transpose(resized, permutation)});
}

}  // namespace

void AddSpatialLoweringRules(Rules& rules) {
  rules.push_back({"AveragePool", LowerPool});
  rules.push_back({"MaxPool", LowerPool});
}

void AddSpatialLayoutRules(Rules& rules) { rules.push_back({"Resize", MoveTransposePastResize}); }

}  // namespace nnmux
