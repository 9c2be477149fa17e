#include "graph/ops/einsum.h"

#include <algorithm>

#include "absl/strings/ascii.h"
#include "absl/strings/str_split.h"
#include "graph/ops/dense.h"
#include "graph/ops/math.h"

namespace nnmux {
namespace {

constexpr std::string_view kEllipsis = "...";

int64_t LetterCount(std::string_view term) {
  return std::count_if(term.begin(), term.end(), absl::ascii_isalpha);
}

absl::StatusOr<Ints> ParseTerm(std::string_view term, int64_t ellipsis_rank) {
  Ints labels;
  bool had_ellipsis = false;
  for (std::string_view rest = term; !rest.empty();) {
    if (absl::ascii_isalpha(rest.front()) && labels.size() < kMaxRank) {
      labels.push_back(rest.front());
      rest.remove_prefix(1);
    } else if (rest.starts_with(kEllipsis) && !std::exchange(had_ellipsis, true)) {
      for (int64_t label = -ellipsis_rank; label < 0; ++label) labels.push_back(label);
      rest.remove_prefix(kEllipsis.size());
    } else {
      return Invalid("the equation has the term ", Quoted(term), ", expected at most ", kMaxRank,
                     " letters and one ellipsis");
    }
  }
  return labels;
}

absl::Status AddInput(Equation& equation, std::string_view term, const Shape& shape) {
  NNMUX_ASSIGN_OR_RETURN(const Ints labels, ParseTerm(term, std::ssize(shape) - LetterCount(term)));
  bool fits = labels.size() == shape.size();
  for (size_t axis = 0; fits && axis < shape.size(); ++axis) {
    int64_t& extent = equation.extents.try_emplace(labels[axis], 1).first->second;
    if (extent == 1) extent = shape[axis];
    const auto first = std::find(labels.begin(), labels.end(), labels[axis]) - labels.begin();
    fits = (shape[axis] == extent || shape[axis] == 1) && shape[axis] == shape[first];
  }
  if (!fits) {
    return Invalid("input ", equation.inputs.size(), " has shape ", ToString(shape),
                   ", which does not suit the term ", Quoted(term), " and the inputs before");
  }
  equation.inputs.push_back(labels);
  return absl::OkStatus();
}

absl::Status SetOutput(Equation& equation, std::string_view term) {
  const int64_t lowest = equation.extents.empty() ? 0 : equation.extents.begin()->first;
  NNMUX_ASSIGN_OR_RETURN(equation.output, ParseTerm(term, -std::min<int64_t>(lowest, 0)));
  const Ints& output = equation.output;
  for (const int64_t label : output) {
    if (!equation.extents.contains(label) || std::count(output.begin(), output.end(), label) > 1) {
      return Invalid("the equation has the output ", Quoted(term),
                     ", expected distinct letters from its inputs");
    }
  }
  return absl::OkStatus();
}

absl::Status EinsumShape(Node& node) {
  NNMUX_ASSIGN_OR_RETURN(const Equation equation, ResolveEinsum(node));
  node.output()->shape = equation.ShapeOf(equation.output);
  return absl::OkStatus();
}

}  // namespace

Shape Equation::ShapeOf(const Ints& labels) const {
  Shape shape;
  for (const int64_t label : labels) shape.push_back(extents.at(label));
  return shape;
}

absl::StatusOr<Equation> ResolveEinsum(const Node& node) {
  std::string text(node.attributes.String("equation"));
  std::erase(text, ' ');
  const size_t arrow = text.find("->");
  const std::string left = text.substr(0, arrow);
  const std::vector<std::string> terms = absl::StrSplit(left, ',');
  if (terms.size() != node.inputs.size()) {
    return Invalid("equation ", Quoted(text), " has ", terms.size(), " inputs, expected ",
                   node.inputs.size());
  }
  Equation equation;
  for (size_t index = 0; index < terms.size(); ++index) {
    NNMUX_RETURN_IF_ERROR(AddInput(equation, terms[index], node.input_shape(index)));
  }
  if (arrow != std::string::npos) {
    NNMUX_RETURN_IF_ERROR(SetOutput(equation, text.substr(arrow + 2)));
    return equation;
  }
  // The implicit output: the ellipsis, and then the letters that stand once, in order.
  for (const auto& [label, extent] : equation.extents) {
    if (label < 0 || std::count(left.begin(), left.end(), label) == 1) {
      equation.output.push_back(label);
    }
  }
  return equation;
}

void AddEinsumOperator(std::vector<Operator>& operators) {
  operators.push_back({.name = "Einsum",
                       .since = 12,
                       .inputs = {1, Operator::Arity::kMany},
                       .attributes = {{"equation", AttributeKind::kString, true}},
                       .infer_types = SameNumberTypes,
                       .infer_shapes = EinsumShape});
}

}  // namespace nnmux
