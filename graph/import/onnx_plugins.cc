// The part of OnnxScope that hands nodes to plugins.
#include "graph/import/onnx_scope.h"

namespace nnmux {

absl::StatusOr<Port> OnnxScope::Declared(std::string_view name) const {
  const auto found = declared_.find(name);
  if (found == declared_.end()) return Port();
  // Many nodes may use one declaration.
  NNMUX_RETURN_IF_ERROR(shared_.budget.Charge(
      found->second->ByteSizeLong() +
      sizeof(Dimension) * found->second->type().tensor_type().shape().dim_size()));
  return ReadPort(*found->second, "value").value_or(Port());
}

absl::StatusOr<Values> OnnxScope::AddPlugin(const PluginOffer& offer, const onnx::Node& node,
                                            PluginCall call, size_t output_count) {
  if (&builder_ != shared_.main_builder) return RefuseInSubgraph(offer);
  for (const onnx::Attribute& attribute : node.attribute()) {
    if (attribute.has_g()) return Unsupported("a plugin's operator cannot have a subgraph");
  }
  NNMUX_ASSIGN_OR_RETURN(call.spec.attributes, ReadAttributes(node));
  for (const std::string& input : node.input()) {
    NNMUX_ASSIGN_OR_RETURN(call.declared_inputs.emplace_back(), Declared(input));
  }
  for (int index = 0; std::cmp_less(index, output_count); ++index) {
    NNMUX_ASSIGN_OR_RETURN(call.declared_outputs.emplace_back(), Declared(node.output(index)));
  }
  return AddPluginNode(builder_, shared_.budget, offer, std::move(call));
}

}  // namespace nnmux
