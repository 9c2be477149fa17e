#include "backends/shape_folding.h"

#include <algorithm>

#include "graph/operator.h"

namespace nnmux {
namespace {

// Declining arithmetic declines its users, which can part other arithmetic from its own. Real
// models settle in two or three rounds. The last takes no arithmetic, which keeps the time linear.
constexpr int kMostRounds = 8;

// What is known of a node, and of its outputs.
struct Facts {
  bool folds = false;
  bool declined = false;
  bool must_not_fold = false;
  // Accepted nodes of one era wait for the same declined ones, so they share a partition. Era 0
  // waits for none.
  int era = 0;
};

bool IsArithmetic(std::string_view op) {
  constexpr std::string_view kOps[] = {"Add",    "Cast",    "Concat", "Div",      "Floor",
                                       "Gather", "Mod",     "Mul",    "Range",    "Reshape",
                                       "Slice",  "Squeeze", "Sub",    "Unsqueeze"};
  return std::find(std::begin(kOps), std::end(kOps), op) != std::end(kOps);
}

class Checker {
 public:
  Checker(const Graph& graph, NodeCheck check)
      : check_(check), nodes_(graph.Nodes()), facts_(graph.value_count()) {}

  std::vector<absl::Status> Judge(bool may_fold) {
    std::vector<absl::Status> answers;
    answers.reserve(nodes_.size());
    const auto is_known = [&](const Value* value) {
      return value == nullptr || value->constant ||
             (value->producer != nullptr && Of(*value->producer).folds);
    };
    int eras = 0;
    for (const Node* node : nodes_) {
      Facts& facts = Of(*node);
      facts.folds = may_fold && !facts.must_not_fold && node->definition != nullptr &&
                    (node->definition->reads_only_shape ||
                     (IsArithmetic(node->op) &&
                      std::all_of(node->inputs.begin(), node->inputs.end(), is_known)));
      answers.push_back(facts.folds ? absl::OkStatus() : check_(*node, is_known));
      if (facts.must_not_fold && !answers.back().ok()) {
        answers.back() = Unsupported("its result is needed outside its partition");
      }
      facts.declined = !answers.back().ok();
      const std::optional<int> era = facts.declined ? std::nullopt : CommonEra(*node);
      facts.era = era ? *era : ++eras;
    }
    return answers;
  }

  // Rules out the arithmetic whose result would leave its partition. False if there is none.
  bool RuleOutStrays() {
    bool found = false;
    for (auto node = nodes_.rbegin(); node != nodes_.rend(); ++node) {
      Facts& facts = Of(**node);
      if (!facts.folds) continue;
      const Value& result = *(*node)->output();
      const auto is_elsewhere = [&](const Node* user) {
        return Of(*user).declined || Of(*user).era != facts.era;
      };
      if (result.output_uses > 0 ||
          std::any_of(result.consumers.begin(), result.consumers.end(), is_elsewhere)) {
        found = facts.must_not_fold = facts.declined = true;
      }
    }
    return found;
  }

 private:
  Facts& Of(const Node& node) { return facts_[node.output()->id]; }

  // Nothing if the inputs come from different ones.
  std::optional<int> CommonEra(const Node& node) {
    int common = 0;
    for (const Value* input : node.inputs) {
      const int era = input != nullptr && input->producer != nullptr ? Of(*input->producer).era : 0;
      if (era != 0 && common != 0 && era != common) return std::nullopt;
      common = std::max(common, era);
    }
    return common;
  }

  const NodeCheck check_;
  const std::vector<Node*> nodes_;
  std::vector<Facts> facts_;  // By the id of the node's first output.
};

}  // namespace

std::vector<absl::Status> CheckNodesFoldingShapes(const Graph& graph, NodeCheck check) {
  Checker checker(graph, check);
  for (int round = 1;; ++round) {
    std::vector<absl::Status> answers = checker.Judge(/*may_fold=*/round < kMostRounds);
    if (!checker.RuleOutStrays()) return answers;
  }
}

absl::Status FirstRefusal(const Graph& graph, const std::vector<absl::Status>& answers) {
  const Node* node = graph.first();
  for (const absl::Status& answer : answers) {
    NNMUX_RETURN_IF_ERROR(WithContext(answer, node->Label()));
    node = node->next;
  }
  return absl::OkStatus();
}

}  // namespace nnmux
