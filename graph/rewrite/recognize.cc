#include "graph/rewrite/recognize.h"

#include <algorithm>
#include <cmath>

#include "graph/operator.h"
#include "graph/rewrite/neutral.h"

namespace nnmux {
namespace {

// No pattern is deeper, and the bound keeps matching cheap on any graph.
constexpr int kDeepestSearch = 5;

int LeastRankWithin(const Value& value, int depth) {
  if (value.shape) return value.rank();
  const Node* node = value.producer;
  if (node == nullptr || node->definition == nullptr || depth == 0) return 0;
  if (node->op == "Reshape" && node->inputs[1]->shape) {
    return static_cast<int>(std::min<int64_t>(node->inputs[1]->count(), kMaxRank));
  }
  if (node->op == "Expand" || node->op == "Clip")
    return LeastRankWithin(*node->inputs[0], depth - 1);
  if (!node->definition->elementwise) return 0;
  int rank = 0;
  for (const Value* input : node->inputs) {
    if (input != nullptr) rank = std::max(rank, LeastRankWithin(*input, depth - 1));
  }
  return rank;
}

}  // namespace

int LeastRank(const Value& value) { return LeastRankWithin(value, kDeepestSearch); }

bool IsAbout(double value, double expected) {
  return std::abs(value - expected) <= 1e-6 * std::abs(expected);
}

bool Matcher::Product::Is(double expected, const Value* x, size_t power) const {
  return IsAbout(coefficient, expected) && factors.size() == power &&
         std::all_of(factors.begin(), factors.end(), [x](const Value* one) { return one == x; });
}

std::optional<double> Matcher::Number(const Value* value) {
  if (value == nullptr || value->type != ElementType::kFloat32) return std::nullopt;
  const std::optional<double> number = value->ScalarConstant();
  if (number) number_rank_ = std::max(number_rank_, value->rank());
  return number;
}

bool Matcher::IsNumber(const Value* value, double expected) {
  const std::optional<double> number = Number(value);
  return number && IsAbout(*number, expected);
}

Matcher::Product Matcher::Factors(Value* value) {
  Product product;
  Gather(value, kDeepestSearch, false, product);
  return product;
}

Matcher::Product Matcher::FactorsOf(const Node& node) {
  Product product;
  Gather(node.output(), kDeepestSearch, true, product);
  return product;
}

void Matcher::Gather(Value* value, int depth, bool whatever_its_uses, Product& product) {
  if (const std::optional<double> number = Number(value)) {
    product.coefficient *= *number;
    return;
  }
  const Node* node = value->producer;
  if (node != nullptr && depth > 0 && (whatever_its_uses || value->HasOneUse())) {
    if (node->op == "Mul") {
      for (Value* input : node->inputs) Gather(input, depth - 1, false, product);
      return;
    }
    if (const double divisor = node->op == "Div" ? Number(node->inputs[1]).value_or(0) : 0;
        divisor != 0) {
      product.coefficient /= divisor;
      return Gather(node->inputs[0], depth - 1, false, product);
    }
  }
  product.factors.push_back(value);
}

std::optional<Matcher::Offset> Matcher::PlusNumber(const Value* value) {
  const Node* add = value->ProducerIf("Add");
  for (size_t side = 0; add != nullptr && side < 2; ++side) {
    if (const std::optional<double> number = Number(add->inputs[side])) {
      return Offset{add->inputs[1 - side], *number};
    }
  }
  return std::nullopt;
}

Value* Matcher::Plus(const Value* value, double expected) {
  const std::optional<Offset> offset = PlusNumber(value);
  return offset && IsAbout(offset->number, expected) ? offset->operand : nullptr;
}

void AddRecognizingRules(Rules& rules) {
  AddActivationRecognizers(rules);
  AddNormalizationRecognizers(rules);
  AddOneHotRecognizer(rules);
}

}  // namespace nnmux
