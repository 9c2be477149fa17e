// Lets nnmux::Conv and nnmux::MatMul take over the work of their neighbours.
#include "backends/cpu/rules/dense.h"
#include "backends/cpu/rules/rules.h"
#include "graph/ops/activation.h"
#include "graph/ops/dense_fused.h"

namespace nnmux {
namespace {

// The node that makes `value` for no one else, if more can be added to its end.
const Node* OpenProducer(const Value* value) {
  const Node* producer = value->producer;
  const bool open = producer != nullptr && value->HasOneUse() &&
                    value->type == ElementType::kFloat32 &&
                    (producer->op == kFusedConv || producer->op == kFusedMatMul) &&
                    !producer->attributes.Has("activation_parameters");
  return open ? producer : nullptr;
}

bool ReplaceWithInput(Builder& builder, Node& node, const Node& fused, size_t index, Value* input) {
  Values inputs = fused.inputs;
  inputs.resize(kResidualInput + 1);
  inputs[index] = input;
  return builder.Replace(node, builder.Add(fused, std::move(inputs), 1));
}

bool FuseActivation(Builder& builder, Node& node) {
  if (node.input(0) == nullptr) return false;
  const Node* producer = OpenProducer(node.inputs[0]);
  const std::optional<Activation> activation =
      producer != nullptr ? Activation::OfNode(node) : std::nullopt;
  if (!activation) return false;
  NodeSpec spec = *producer;
  activation->Write(spec.attributes);
  return builder.Replace(node, builder.Add(std::move(spec), producer->inputs, 1));
}

// Whether `addend` has one value for each of the producer's channels or columns.
bool IsBias(const Node& producer, const Value& addend) {
  const bool is_product_of_vector =
      producer.op == kFusedMatMul && producer.inputs[kWeightsInput]->rank() < 2;
  return !is_product_of_vector && addend.rank() > 0 && addend.count() == addend.shape->back() &&
         addend.count() == producer.output_shape().back();
}

bool FuseAdd(Builder& builder, Node& node) {
  if (!node.HasShapes()) return false;
  // Of two candidates the later one is taken, so that neither has to move.
  const size_t first =
      node.previous != nullptr && node.previous == node.inputs[1]->producer ? 1 : 0;
  for (const size_t side : {first, 1 - first}) {
    const Node* producer = OpenProducer(node.inputs[side]);
    if (producer == nullptr || producer->output_shape() != node.output_shape()) continue;
    Value* addend = node.inputs[1 - side];
    if (IsBias(*producer, *addend)) {
      Value* earlier = producer->input(kBiasInput);
      if (earlier == nullptr || (earlier->constant && addend->constant)) {
        Value* bias = builder.Reshape(addend, {addend->count()});
        if (earlier != nullptr) bias = builder.Op("Add", {earlier, bias});
        return ReplaceWithInput(builder, node, *producer, kBiasInput, bias);
      }
    }
    if (addend->shape == node.output_shape() && producer->input(kResidualInput) == nullptr) {
      return ReplaceWithInput(builder, node, *producer, kResidualInput, addend);
    }
  }
  return false;
}

// A first layer reads the planes of its picture in place.
bool FusePlanarInput(Builder& builder, Node& node) {
  const Node* transpose = node.inputs[kDataInput]->ProducerIf("Transpose");
  if (transpose == nullptr || !node.HasShapes() || InputOrder(node) != ChannelOrder::kLast ||
      node.attributes.Int("group", 1) != 1 ||
      node.input_shape(kDataInput).back() > kMostPlanarChannels ||
      transpose->attributes.IntList("perm") != ToChannelsLast(node.output()->rank())) {
    return false;
  }
  NodeSpec spec = node;
  spec.attributes.Set("planar_input", 1);
  Values inputs = node.inputs;
  inputs[kDataInput] = transpose->inputs[0];
  return builder.Replace(node, builder.Add(std::move(spec), std::move(inputs), 1));
}

}  // namespace

void AddDenseFusionRules(Rules& rules) {
  rules.insert(rules.end(), {{kFusedMatMul, FuseAttention},
                             {"Transpose", FuseAttentionOutput},
                             {kFusedConv, FusePlanarInput},
                             {"Add", FuseAdd},
                             {"", FuseActivation}});
}

}  // namespace nnmux
