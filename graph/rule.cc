#include "graph/rule.h"

#include "graph/operator.h"

namespace nnmux {
namespace {

// Rules only improve a graph, so stopping early is safe. Real models settle in two or three sweeps;
// the cap keeps the time linear for any graph.
constexpr int kMostSweeps = 8;

bool RewriteNode(Builder& builder, Node& node, std::span<const Rule> rules) {
  if (builder.Fold(node)) return true;
  for (const Rule& rule : rules) {
    if (!builder.ok()) break;
    if ((rule.op.empty() || rule.op == node.op) && rule.apply(builder, node)) return true;
  }
  return false;
}

}  // namespace

absl::Status ApplyRules(Graph& graph, std::span<const Rule> rules, const Evaluator& evaluator) {
  Builder builder(graph, evaluator);
  graph.RemoveUnused();
  bool changed = true;
  for (int sweep = 0; changed && sweep < kMostSweeps; ++sweep) {
    changed = false;
    Node* node = graph.first();
    while (node != nullptr) {
      NNMUX_RETURN_IF_ERROR(InferShapes(*node));
      builder.InsertBefore(node);
      Node* settled = node->previous;
      const bool rewritten = RewriteNode(builder, *node, rules);
      NNMUX_RETURN_IF_ERROR(builder.status());
      if (!rewritten) {
        node = node->next;
        continue;
      }
      changed = true;
      // Go on with the nodes that the rule made. A removed node still points to its predecessor.
      while (settled != nullptr && settled->removed) settled = settled->previous;
      node = settled != nullptr ? settled->next : graph.first();
    }
    graph.RemoveUnused();
  }
  return absl::OkStatus();
}

}  // namespace nnmux
