#include "graph/plugin_node.h"

#include <algorithm>

#include "graph/shape_rule.h"

namespace nnmux {
namespace {

// The model's attributes have this before their names, so that none can pass for the node's own.
constexpr std::string_view kOfModel = "model_";
constexpr int64_t kUndeclared = -1;

// Each shape is its rank, or kUndeclared, and then its extents.
Ints Flatten(const std::vector<std::optional<Shape>>& shapes) {
  Ints flat;
  for (const std::optional<Shape>& shape : shapes) {
    flat.push_back(shape ? std::ssize(*shape) : kUndeclared);
    if (shape) flat.insert(flat.end(), shape->begin(), shape->end());
  }
  return flat;
}

std::vector<std::optional<Shape>> Unflatten(const Ints& flat) {
  std::vector<std::optional<Shape>> shapes;
  for (auto next = flat.begin(); next != flat.end();) {
    const int64_t rank = *next++;
    std::optional<Shape>& shape = shapes.emplace_back();
    if (rank < 0 || rank > flat.end() - next) continue;
    shape.emplace(next, next + rank);
    next += rank;
  }
  return shapes;
}

bool IsFixed(const std::optional<Shape>& shape) {
  return shape && std::ranges::all_of(*shape, [](int64_t extent) { return extent >= 0; });
}

// A rule to start from: what the model fixes, and the first input's extents for the rest.
std::string SuggestedRule(const std::vector<std::optional<Shape>>& declared) {
  std::string rule;
  for (const std::optional<Shape>& shape : declared) {
    if (!rule.empty()) rule += "; ";
    rule += shape ? "[" : "input0";
    if (!shape) continue;
    for (size_t axis = 0; axis < shape->size(); ++axis) {
      const int64_t extent = (*shape)[axis];
      rule += Cat(axis == 0 ? "" : ", ", extent >= 0 ? Cat(extent) : Cat("input0[", axis, "]"));
    }
    rule += "]";
  }
  return rule;
}

}  // namespace

std::optional<PluginNode> PluginNode::Of(const Node& node) {
  if (node.op != kPluginNode) return std::nullopt;
  const Attributes& own = node.attributes;
  PluginNode plugin{.package = std::string(own.String("package")),
                    .op = std::string(own.String("op")),
                    .version = static_cast<int>(own.Int("version")),
                    .declared_shapes = Unflatten(own.IntList("declared_shapes")),
                    .shape_rule = std::string(own.String("shape_rule")),
                    .channels_last = own.Int("channels_last") != 0};
  plugin.declared_shapes.resize(node.outputs.size());
  for (const Attribute& attribute : own.all()) {
    if (attribute.name.starts_with(kOfModel))
      plugin.attributes.Set(attribute.name.substr(kOfModel.size()), attribute.data);
  }
  return plugin;
}

NodeSpec PluginNode::ToSpec(std::string name) const {
  Attributes own{{"package", package},       {"op", op},
                 {"version", version},       {"declared_shapes", Flatten(declared_shapes)},
                 {"shape_rule", shape_rule}, {"channels_last", channels_last ? 1 : 0}};
  for (const Attribute& attribute : attributes.all())
    own.Set(Cat(kOfModel, attribute.name), attribute.data);
  return {std::string(kPluginNode), std::move(own), std::move(name)};
}

absl::Status PluginNode::CheckShapesAreKnown() const {
  const ShapeRule rule = ShapeRule::Parse(shape_rule).value_or(ShapeRule());
  for (size_t output = 0; output < declared_shapes.size(); ++output) {
    if (IsFixed(declared_shapes[output]) || rule.HasShapeOf(output)) continue;
    return Unsupported("it infers no shapes, and the model declares no fixed shape for output ",
                       output, ". Give a rule in the file ", Quoted(package + ".toml"),
                       " beside the plugin, under [shapes], such as: \"", Printable(op), "\" = \"",
                       SuggestedRule(declared_shapes), "\"");
  }
  return absl::OkStatus();
}

absl::StatusOr<std::vector<Shape>> PluginNode::OutputShapes(std::span<const Shape> inputs) const {
  const std::string context = Cat("the shape rule ", Quoted(shape_rule));
  const absl::StatusOr<ShapeRule> rule = ShapeRule::Parse(shape_rule);
  NNMUX_RETURN_IF_ERROR(WithContext(rule.status(), context));
  NNMUX_RETURN_IF_ERROR(CheckShapesAreKnown());
  std::vector<Shape> shapes(declared_shapes.size());
  for (size_t output = 0; output < shapes.size(); ++output) {
    absl::StatusOr<Shape> shape;
    if (IsFixed(declared_shapes[output])) {
      shape = *declared_shapes[output];
      NNMUX_RETURN_IF_ERROR(WithContext(CheckShape(ElementType::kUint8, *shape),
                                        Cat("the declared shape of output ", output)));
    } else {
      shape = rule->ShapeOf(output, inputs, attributes);
      NNMUX_RETURN_IF_ERROR(WithContext(shape.status(), context));
    }
    shapes[output] = *std::move(shape);
  }
  return shapes;
}

}  // namespace nnmux
