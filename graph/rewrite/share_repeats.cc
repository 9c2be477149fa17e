#include "graph/rewrite/share_repeats.h"

#include <algorithm>

#include "absl/container/flat_hash_map.h"
#include "graph/operator.h"

namespace nnmux {
namespace {

// Constants up to this size are told apart by their bytes: axes, extents and the like.
constexpr size_t kMostComparedBytes = kMaxRank * sizeof(int64_t);

// Floats are left alone, since a second use of one may keep it out of a fusion.
bool MayBeShared(const Node& node) {
  if (node.definition == nullptr || node.HasShapes() || node.outputs.size() != 1) return false;
  const ElementType type = node.output()->type;
  if (type != ElementType::kInt64 && type != ElementType::kBool) return false;
  constexpr std::string_view kOthers[] = {"Concat",  "ConstantOfShape", "Expand", "Gather",
                                          "NonZero", "Range",           "Slice",  "Transpose"};
  const Operator& op = *node.definition;
  return op.elementwise || op.reshapes || op.reads_only_shape ||
         std::find(std::begin(kOthers), std::end(kOthers), op.name) != std::end(kOthers);
}

// Equal for nodes that differ at most in their attributes.
std::string KeyOf(const Node& node) {
  std::string key = node.op;
  for (const Value* input : node.inputs) {
    if (input == nullptr || !input->constant || input->byte_size() > kMostComparedBytes) {
      key += Cat(" %", input != nullptr ? input->id : -1);
      continue;
    }
    key += Cat(" $", Name(input->type), ToString(*input->shape));
    key.append(input->constant->data<char>(), input->byte_size());
  }
  return key;
}

bool HaveEqualAttributes(const Node& a, const Node& b) {
  const std::vector<Attribute>& first = a.attributes.all();
  const std::vector<Attribute>& second = b.attributes.all();
  return std::equal(
      first.begin(), first.end(), second.begin(), second.end(),
      [](const Attribute& x, const Attribute& y) { return x.name == y.name && x.data == y.data; });
}

}  // namespace

void ShareRepeatedIndexing(Graph& graph) {
  // Only the first of each key is compared with, which keeps the time linear.
  absl::flat_hash_map<std::string, const Node*> earlier;
  for (Node* node : graph.Nodes()) {
    if (!MayBeShared(*node)) continue;
    const Node* first = earlier.try_emplace(KeyOf(*node), node).first->second;
    if (first == node || !HaveEqualAttributes(*first, *node)) continue;
    graph.ReplaceUses(node->output(), first->output());
  }
  graph.RemoveUnused();
}

}  // namespace nnmux
