#include "graph/self_contained.h"

#include <algorithm>
#include <set>

#include "absl/strings/ascii.h"
#include "absl/strings/str_split.h"

namespace nnmux {
namespace {

constexpr std::string_view kCompiledOperators[] = {"EPContext", "Snpe"};
constexpr std::string_view kWordsForPaths[] = {"path",     "paths", "filepath", "file",    "files",
                                               "filename", "dir",   "folder",   "library", "uri"};

absl::Status HoldsContext() {
  return Unsupported("it embeds a compiled context, which is refused; load the original model");
}

absl::Status CheckUnseen(const Graph& graph, std::set<const Graph*>& seen) {
  if (!seen.insert(&graph).second) return absl::OkStatus();
  for (const Node* node = graph.first(); node != nullptr; node = node->next) {
    absl::Status status = RefuseCompiledContext(node->op);
    for (const Attribute& attribute : node->attributes.all()) {
      const AttributeKind kind = attribute.kind();
      if (kind == AttributeKind::kString || kind == AttributeKind::kStrings) {
        status.Update(RefuseTextAttribute(attribute.name));
      } else if (kind == AttributeKind::kGraph) {
        status.Update(CheckUnseen(*std::get<std::shared_ptr<const Graph>>(attribute.data), seen));
      }
    }
    if (!status.ok()) return WithContext(status, node->Label());
  }
  return absl::OkStatus();
}

}  // namespace

absl::Status RefuseCompiledContext(std::string_view op) {
  const std::string_view without_domain = op.substr(op.rfind(':') + 1);
  return std::ranges::count(kCompiledOperators, without_domain) > 0 ? HoldsContext()
                                                                    : absl::OkStatus();
}

absl::Status RefuseTextAttribute(std::string_view name) {
  if (name == "ep_cache_context") return HoldsContext();
  const std::vector<std::string> words =
      absl::StrSplit(absl::AsciiStrToLower(ForAbseil(name)), '_');
  if (std::ranges::find_first_of(words, kWordsForPaths) == words.end()) return absl::OkStatus();
  return Unsupported("its attribute ", Quoted(name),
                     " names a file; a model must hold all that it needs");
}

absl::Status CheckSelfContained(const Graph& graph) {
  std::set<const Graph*> seen;
  return CheckUnseen(graph, seen);
}

}  // namespace nnmux
