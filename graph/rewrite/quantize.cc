#include <algorithm>

#include "graph/rewrite/neutral.h"

namespace nnmux {
namespace {

bool FoldDequantizedConstant(Builder& builder, Node& node) {
  const auto is_constant = [](const Value* input) { return input->constant.has_value(); };
  if (!std::all_of(node.inputs.begin(), node.inputs.end(), is_constant)) return false;
  return builder.Replace(node,
                         {builder.Op("nnmux::DequantizeConstant", node.inputs, node.attributes)});
}

}  // namespace

void AddQuantizingRules(Rules& /*rules*/) {}

void AddDequantizingRules(Rules& rules) {
  rules.push_back({"DequantizeLinear", FoldDequantizedConstant});
}

}  // namespace nnmux
