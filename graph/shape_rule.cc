#include "graph/shape_rule.h"

#include <algorithm>
#include <cmath>
#include <limits>

#include "base/checked.h"

namespace nnmux {
namespace {

using Term = ShapeRule::Term;
using enum Term::Kind;

// Room for a model's pads, which are two to an axis.
constexpr size_t kLongestList = size_t{4} * kMaxRank;

struct Numbers {
  Ints values;
  bool is_list = true;
};

Numbers One(int64_t value) { return {{value}, false}; }

absl::StatusOr<int64_t> Apply(std::string_view name, int64_t a, int64_t b) {
  constexpr int64_t kLeast = std::numeric_limits<int64_t>::min();
  if (name == "min") return std::min(a, b);
  if (name == "max") return std::max(a, b);
  std::optional<int64_t> result;
  if (name == "+") {
    result = CheckedAdd(a, b);
  } else if (name == "-") {
    if (b != kLeast) result = CheckedAdd(a, -b);
  } else if (name == "*") {
    result = CheckedMultiply(a, b);
  } else if (b == 0) {
    return Invalid(a, " is divided by zero");
  } else if (a != kLeast || b != -1) {
    // As in Python, a quotient is rounded down, and a remainder has the divisor's sign.
    const int64_t rest = a % b;
    const bool is_below = rest != 0 && (rest < 0) != (b < 0);
    if (name == "%") return is_below ? rest + b : rest;
    result = a / b - (is_below ? 1 : 0) + (name == "ceil_div" && rest != 0 ? 1 : 0);
  }
  if (!result) return Invalid(a, " ", name, " ", b, " overflows");
  return *result;
}

// Exporters write scales as floats, so those that are whole count.
absl::StatusOr<Numbers> WholeNumbers(const Attribute& attribute) {
  if (const auto* one = std::get_if<int64_t>(&attribute.data)) return One(*one);
  if (const auto* list = std::get_if<Ints>(&attribute.data)) return Numbers{*list};
  const auto* const one = std::get_if<float>(&attribute.data);
  const auto* const list = std::get_if<std::vector<float>>(&attribute.data);
  if (one == nullptr && list == nullptr)
    return Invalid("attribute ", Quoted(attribute.name), " is not a number or a list of them");
  Numbers numbers{{}, list != nullptr};
  for (const float value : list != nullptr ? std::span(*list) : std::span(one, 1)) {
    if (!(std::abs(value) < 0x1p62F) || value != std::trunc(value))
      return Invalid("attribute ", Quoted(attribute.name), " has ", value,
                     ", expected a whole number");
    numbers.values.push_back(static_cast<int64_t>(value));
  }
  return numbers;
}

struct Evaluator {
  absl::StatusOr<Numbers> Evaluate(const Term& term) const {
    NNMUX_ASSIGN_OR_RETURN(Numbers result, term.kind == kAttribute ? Read(term) : Compute(term));
    if (result.values.size() > kLongestList)
      return Invalid("a list has ", result.values.size(), " items, more than ", kLongestList);
    return result;
  }

  absl::StatusOr<Numbers> Read(const Term& term) const {
    for (const Attribute& attribute : attributes.all()) {
      if (attribute.name == term.name) return WholeNumbers(attribute);
    }
    if (!term.operands.empty()) return Evaluate(term.operands[0]);
    return Invalid("the node has no attribute ", Quoted(term.name), " (inputs are input0, input1 ",
                   "and so on, and '", term.name, " or 1' gives an attribute a default)");
  }

  absl::StatusOr<Numbers> Compute(const Term& term) const {
    std::vector<Numbers> operands(term.operands.size());
    for (size_t index = 0; index < operands.size(); ++index) {
      NNMUX_ASSIGN_OR_RETURN(operands[index], Evaluate(term.operands[index]));
    }
    if (term.kind == kNumber) return One(term.number);
    if (term.kind == kBinary) return Combine(term.name, operands[0], operands[1]);
    if (term.kind == kIndex || term.kind == kSlice) return Select(operands);
    if (term.kind == kInput) {
      if (term.number < std::ssize(inputs)) return Numbers{inputs[term.number]};
      return Invalid("there is no input", term.number, ", as the node has ", inputs.size(),
                     " inputs");
    }
    Numbers list;
    for (const Numbers& item : operands)
      list.values.insert(list.values.end(), item.values.begin(), item.values.end());
    return list;
  }

  // Lists go item by item, and a number goes with each item.
  static absl::StatusOr<Numbers> Combine(std::string_view name, const Numbers& a,
                                         const Numbers& b) {
    if (a.is_list && b.is_list && a.values.size() != b.values.size())
      return Invalid(ToString(a.values), " ", name, " ", ToString(b.values),
                     " has lists of two lengths");
    Numbers result = a.is_list ? a : b;
    for (size_t index = 0; index < result.values.size(); ++index) {
      NNMUX_ASSIGN_OR_RETURN(result.values[index], Apply(name, a.values[a.is_list ? index : 0],
                                                         b.values[b.is_list ? index : 0]));
    }
    return result;
  }

  // A list and an index, or a list and a slice's bounds. Negative ones count from the end.
  static absl::StatusOr<Numbers> Select(std::span<const Numbers> operands) {
    const Ints& list = operands[0].values;
    if (!operands[0].is_list) return Invalid("the number ", list[0], " is indexed like a list");
    const int64_t size = std::ssize(list);
    Ints places;
    for (const Numbers& bound : operands.subspan(1)) {
      if (bound.is_list)
        return Invalid("the list ", ToString(bound.values), " is used as an index");
      places.push_back(bound.values[0] + (bound.values[0] < 0 ? size : 0));
    }
    if (places.size() == 1) {
      if (places[0] >= 0 && places[0] < size) return One(list[places[0]]);
      return Invalid(ToString(list), " has no item ", operands[1].values[0]);
    }
    const int64_t first = std::clamp<int64_t>(places[0], 0, size);
    return Numbers{Ints(list.begin() + first, list.begin() + std::clamp(places[1], first, size))};
  }

  std::span<const Shape> inputs;
  const Attributes& attributes;
};

}  // namespace

ElementType ShapeRule::TypeOf(size_t output) const {
  return output < outputs_.size() ? outputs_[output].type : ElementType::kUndefined;
}

bool ShapeRule::HasShapeOf(size_t output) const {
  return output < outputs_.size() && outputs_[output].shape.has_value();
}

absl::StatusOr<Shape> ShapeRule::ShapeOf(size_t output, std::span<const Shape> inputs,
                                         const Attributes& attributes) const {
  const Evaluator evaluator{inputs, attributes};
  NNMUX_ASSIGN_OR_RETURN(Numbers shape, evaluator.Evaluate(*outputs_[output].shape));
  if (!shape.is_list)
    return Invalid("it gives the number ", shape.values[0], ", expected a list in square brackets");
  NNMUX_RETURN_IF_ERROR(CheckShape(ElementType::kUint8, shape.values));
  return std::move(shape.values);
}

}  // namespace nnmux
