// Local rewrites of a graph, and the loop that applies them.
#pragma once

#include <span>
#include <string_view>
#include <vector>

#include "graph/builder.h"

namespace nnmux {

// A rule is offered each node whose operator is `op`, or every node if `op` is empty. That node is
// the last of its pattern: the rule looks back through producers, builds the replacement (which
// goes just before the node) and ends with `return builder.Replace(node, ...)`. A rule that does
// not match returns false, having built nothing.
//
// Rules run at load and again for each set of input shapes. At load, shapes may be unknown, and a
// rule that needs them waits (Node::HasShapes). Later, weights may be packed and so no longer
// constant: a rule that rewrites weights should not need shapes, so that it runs once.
struct Rule {
  std::string_view op;
  bool (*apply)(Builder& builder, Node& node);
};

using Rules = std::vector<Rule>;

// Infers shapes, folds constants and applies `rules`, earlier ones first, until nothing changes.
// Subgraphs are left as they are.
absl::Status ApplyRules(Graph& graph, std::span<const Rule> rules, const Evaluator& evaluator);

}  // namespace nnmux
