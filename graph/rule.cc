#include "graph/rule.h"

#include "graph/growth.h"
#include "graph/operator.h"

namespace nnmux {
namespace {

// Rules only improve a graph, so stopping early is safe. Real models settle in two or three sweeps;
// the cap keeps the time linear for any graph.
constexpr int kMostSweeps = 8;

// Real models need less than one rewrite for each edge. Far more means that two rules undo each
// other, which must cost one load and not the daemon.
constexpr int64_t kMostRewritesPerEdge = 64;

int64_t CountEdges(const Graph& graph) {
  int64_t edges = 0;
  for (const Node* node = graph.first(); node != nullptr; node = node->next) {
    edges += std::ssize(node->inputs) + std::ssize(node->outputs);
    for (const Attribute& attribute : node->attributes.all()) {
      if (const auto* subgraph = std::get_if<std::shared_ptr<const Graph>>(&attribute.data))
        edges += CountEdges(**subgraph);
    }
  }
  return edges;
}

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
  int64_t rewrites_left = kMostRewritesPerEdge * CountEdges(graph);
  bool changed = true;
  for (int sweep = 0; changed && sweep < kMostSweeps; ++sweep) {
    changed = false;
    Node* node = graph.first();
    while (node != nullptr) {
      NNMUX_RETURN_IF_ERROR(InferShapes(*node));
      builder.InsertBefore(node);
      Node* settled = node->previous;
      const bool rewritten = RewriteNode(builder, *node, rules);
      builder.Fail(GrowthLimit::Check());
      NNMUX_RETURN_IF_ERROR(builder.status());
      if (!rewritten) {
        node = node->next;
        continue;
      }
      changed = true;
      if (--rewrites_left < 0)
        return absl::InternalError(Cat(node->Label(), ": rewriting does not settle"));
      // Go on with the nodes that the rule made. A removed node still points to its predecessor.
      while (settled != nullptr && settled->removed) settled = settled->previous;
      node = settled != nullptr ? settled->next : graph.first();
    }
    graph.RemoveUnused();
  }
  return absl::OkStatus();
}

}  // namespace nnmux
