#include "graph/import/plugins.h"

#include <algorithm>

#include "absl/strings/ascii.h"
#include "absl/strings/str_join.h"
#include "graph/operator.h"
#include "graph/plugin_node.h"
#include "graph/shape_rule.h"

namespace nnmux {
namespace {

// Far more than any plugin takes. It bounds the search for named dimensions.
constexpr size_t kMostValues = 256;

struct Expectation {
  ElementType type = ElementType::kUndefined;
  std::optional<Shape> shape;
};

// What the built-in operator of that name, if there is one, would give.
std::vector<Expectation> OutputsOfBuiltin(const PluginCall& call) {
  std::vector<Expectation> outputs(call.declared_outputs.size());
  if (FindOperator(call.spec.op) == nullptr) return outputs;
  Graph scratch;
  Values inputs = call.inputs;
  for (Value*& input : inputs) input = input != nullptr ? scratch.AddCopy(*input) : nullptr;
  const Values results = Builder(scratch).Add(call.spec, std::move(inputs), outputs.size());
  for (size_t index = 0; index < outputs.size(); ++index)
    outputs[index] = {results[index]->type, results[index]->shape};
  return outputs;
}

std::optional<Shape> ExtentsOf(const Port& port) {
  if (!port.dimensions || port.dimensions->size() > kMaxRank) return std::nullopt;
  Shape extents;
  for (const Dimension& dimension : *port.dimensions) extents.push_back(dimension.extent);
  return extents;
}

// "input1[0]", for the first input that has a dimension of that name.
std::optional<std::string> FindDimension(const std::vector<Port>& inputs, const std::string& name) {
  // Exporters give these to dimensions that have nothing to do with each other.
  constexpr std::string_view kAnonymous[] = {"", "?", "none", "dynamic", "unknown", "-1"};
  if (std::ranges::count(kAnonymous, absl::AsciiStrToLower(name)) > 0) return std::nullopt;
  for (size_t input = 0; input < inputs.size(); ++input) {
    if (!ExtentsOf(inputs[input])) continue;
    const std::vector<Dimension>& dimensions = *inputs[input].dimensions;
    const auto found = std::ranges::find(dimensions, name, &Dimension::name);
    if (found != dimensions.end()) return Cat("input", input, "[", found - dimensions.begin(), "]");
  }
  return std::nullopt;
}

// The rule that the declarations amount to, or empty if they leave an extent open.
std::string RuleFromNames(const PluginCall& call) {
  std::vector<std::string> outputs;
  for (const Port& port : call.declared_outputs) {
    if (!ExtentsOf(port)) return "";
    std::vector<std::string> extents;
    for (const Dimension& dimension : *port.dimensions) {
      const std::optional<std::string> extent =
          dimension.extent >= 0 ? Cat(dimension.extent)
                                : FindDimension(call.declared_inputs, dimension.name);
      if (!extent) return "";
      extents.push_back(*extent);
    }
    outputs.push_back(Cat("[", absl::StrJoin(extents, ", "), "]"));
  }
  return absl::StrJoin(outputs, "; ");
}

// For an override, where the built-in operator's rule is as simple as that.
bool KeepsShape(const PluginCall& call) {
  const Operator* const op = FindOperator(call.spec.op);
  return op != nullptr && call.declared_outputs.size() == 1 &&
         (op->infer_shapes == ShapeOfFirstInput || (op->elementwise && call.inputs.size() == 1));
}

// Nothing unless all are known.
std::optional<std::vector<Shape>> ShapesOf(const Values& values) {
  std::vector<Shape> shapes;
  for (const Value* value : values) {
    if (value != nullptr && !value->shape) return std::nullopt;
    shapes.push_back(value != nullptr ? *value->shape : Shape());
  }
  return shapes;
}

ElementType FirstUsable(std::initializer_list<ElementType> types) {
  const auto* const found = std::ranges::find_if(types, SizeOf);
  return found != types.end() ? *found : ElementType::kFloat32;
}

absl::StatusOr<Values> Add(Builder& builder, ImportBudget& budget, const PluginOffer& offer,
                           PluginCall call) {
  const size_t count = call.declared_outputs.size();
  if (count == 0) return Invalid("has no outputs");
  if (count > kMostValues || call.inputs.size() > kMostValues)
    return OverLimit("has more than ", kMostValues, " inputs or outputs");
  NNMUX_ASSIGN_OR_RETURN(const ShapeRule rule, ShapeRule::Parse(offer.shape_rule));
  const std::optional<std::vector<Shape>> input_shapes = ShapesOf(call.inputs);
  const std::vector<Expectation> builtin = OutputsOfBuiltin(call);
  const ElementType first_input = !call.inputs.empty() && call.inputs[0] != nullptr
                                      ? call.inputs[0]->type
                                      : ElementType::kUndefined;

  PluginNode node{offer.package, offer.op, call.spec.version, std::move(call.spec.attributes)};
  node.channels_last = call.channels_last;
  node.shape_rule = offer.shape_rule;
  if (node.shape_rule.empty()) node.shape_rule = KeepsShape(call) ? "input0" : RuleFromNames(call);
  std::vector<ElementType> types(count);
  for (size_t index = 0; index < count; ++index) {
    const Port& declared = call.declared_outputs[index];
    const ElementType fixed =
        index < offer.output_types.size() ? offer.output_types[index] : ElementType::kUndefined;
    types[index] =
        FirstUsable({fixed, declared.type, rule.TypeOf(index), builtin[index].type, first_input});
    std::optional<Shape>& shape = node.declared_shapes.emplace_back(ExtentsOf(declared));
    if (!rule.HasShapeOf(index) && builtin[index].shape) shape = builtin[index].shape;
    // A model whose inputs were made dynamic often keeps the declarations that it had before.
    if (rule.HasShapeOf(index) && !input_shapes) shape.reset();
  }
  NNMUX_RETURN_IF_ERROR(budget.Charge(ImportBudget::kNodeBytes + node.shape_rule.size()));

  std::vector<Shape> shapes;
  if (!offer.infers_shapes) {
    const absl::Status known = node.CheckShapesAreKnown();
    if (!known.ok()) return absl::FailedPreconditionError(known.message());
    if (input_shapes) {
      NNMUX_ASSIGN_OR_RETURN(shapes, node.OutputShapes(*input_shapes));
    }
  }
  const Values results = builder.Add(node.ToSpec(call.spec.name), std::move(call.inputs), count);
  for (size_t index = 0; index < count; ++index) {
    results[index]->type = types[index];
    if (shapes.empty()) continue;
    NNMUX_RETURN_IF_ERROR(CheckShape(types[index], shapes[index]));
    results[index]->shape = std::move(shapes[index]);
  }
  return results;
}

}  // namespace

absl::StatusOr<Values> AddPluginNode(Builder& builder, ImportBudget& budget,
                                     const PluginOffer& offer, PluginCall call) {
  absl::StatusOr<Values> results = Add(builder, budget, offer, std::move(call));
  if (results.ok()) return results;
  return WithContext(results.status(), Cat("plugin ", Quoted(offer.package)));
}

absl::Status RefuseInSubgraph(const PluginOffer& offer) {
  return Unsupported("plugin ", Quoted(offer.package),
                     " has this operator, but plugins do not run inside a branch or a loop");
}

}  // namespace nnmux
