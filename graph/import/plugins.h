// How the nodes that plugins take enter a graph, from either format.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "graph/builder.h"
#include "graph/import/budget.h"
#include "graph/model.h"

namespace nnmux {

struct PluginQuery {
  std::string_view node;
  // Empty for ONNX's default domain. Nothing for TFLite, which has no domains.
  std::optional<std::string_view> domain;
  std::string_view type;
  // A built-in operator or one of the model's functions computes it, unless that is overridden.
  bool is_defined = false;
};

// A plugin's operator, as an import needs to know it.
struct PluginOffer {
  std::string package;
  std::string op;
  bool infers_shapes = false;
  std::vector<ElementType> output_types;
  std::string shape_rule;
  bool raw_options = false;  // It reads a TFLite operator's options itself, as bytes.
};

class PluginFinder {
 public:
  // Nothing if no plugin takes the node. Can take long.
  virtual absl::StatusOr<std::optional<PluginOffer>> Find(const PluginQuery& query) = 0;

 protected:
  ~PluginFinder() = default;
};

// A node as the model has it. The ports are what the model declares of its values, if anything.
struct PluginCall {
  NodeSpec spec;
  Values inputs;
  std::vector<Port> declared_inputs;  // May be empty.
  std::vector<Port> declared_outputs;
  bool channels_last = false;
};

// Adds the call as a PluginNode. FAILED_PRECONDITION, with the rule to write, if nothing would ever
// tell an output's shape.
absl::StatusOr<Values> AddPluginNode(Builder& builder, ImportBudget& budget,
                                     const PluginOffer& offer, PluginCall call);

// The error for a node that a plugin takes in a branch or a loop's body.
absl::Status RefuseInSubgraph(const PluginOffer& offer);

}  // namespace nnmux
