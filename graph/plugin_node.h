// A node that a plugin computes. The daemon's import makes it, and the module `ops` runs it.
#pragma once

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "graph/graph.h"

namespace nnmux {

// No model can name it, and no rewrite looks into it. Its outputs' types are set.
inline constexpr std::string_view kPluginNode = "nnmux::Plugin";

struct PluginNode {
  // Nothing for any other node.
  static std::optional<PluginNode> Of(const Node& node);
  NodeSpec ToSpec(std::string name) const;

  // For an operator that infers no shapes: those that the model declares, else the rule's, else
  // UNIMPLEMENTED with the rule to write. An input that is left out has an empty shape.
  absl::StatusOr<std::vector<Shape>> OutputShapes(std::span<const Shape> inputs) const;
  // That error alone, which no input can mend.
  absl::Status CheckShapesAreKnown() const;

  std::string package;  // As PluginOperator has these two.
  std::string op;
  int version = 1;        // Of the operator's domain in the model.
  Attributes attributes;  // The model's. TFLite's FlexBuffers options are decoded into these.
  // What the model declares of each output: nothing, or a shape that is -1 where it is dynamic.
  std::vector<std::optional<Shape>> declared_shapes;
  std::string shape_rule;      // From the file beside the plugin; may be empty.
  bool channels_last = false;  // Images are NHWC, as in TFLite, and not NCHW.
};

}  // namespace nnmux
