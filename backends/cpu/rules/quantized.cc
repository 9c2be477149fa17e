#include "backends/cpu/rules/rules.h"
#include "graph/ops/quantized_folded.h"
#include "graph/ops/whole_planes.h"

namespace nnmux {
namespace {

bool MakeChannelsLast(Builder& builder, Node& node) {
  if (node.attributes.Int("channels_last") != 0) return false;
  // Nothing before it would cancel the Transpose, which costs several times the pool.
  if (node.op == kQuantizedAveragePool && node.inputs[0]->producer == nullptr &&
      AveragesWholePlanes(node)) {
    return false;
  }
  const size_t rank = node.op == kQuantizedConv
                          ? node.input_shape(kProductWeights).size()
                          : node.attributes.IntList("kernel_shape").size() + 2;
  const Ints permutation = ToChannelsLast(rank);
  NodeSpec spec = node;
  spec.attributes.Set("channels_last", 1);
  Values inputs = node.inputs;
  inputs[0] = builder.Transpose(inputs[0], permutation);
  Value* result = builder.Add(std::move(spec), std::move(inputs), 1)[0];
  return builder.Replace(node, {builder.Transpose(result, Inverse(permutation))});
}

}  // namespace

void AddQuantizedLoweringRules(Rules& rules) {
  rules.push_back({kQuantizedConv, MakeChannelsLast});
  rules.push_back({kQuantizedAveragePool, MakeChannelsLast});
}

}  // namespace nnmux
