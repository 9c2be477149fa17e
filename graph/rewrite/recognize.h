// What the rules that recognise spelled-out operators share. They match float32 only.
#pragma once

#include <optional>
#include <string_view>

#include "graph/rule.h"

namespace nnmux {

void AddActivationRecognizers(Rules& rules);
void AddNormalizationRecognizers(Rules& rules);
void AddOneHotRecognizer(Rules& rules);

// A rank that `value` is sure to have at least, even while its shape is unknown.
int LeastRank(const Value& value);

// Equal but for the rounding of an exporter that printed seven digits.
bool IsAbout(double value, double expected);

// Takes expressions apart, whichever way their operands are ordered and grouped.
class Matcher {
 public:
  // coefficient * factors[0] * factors[1] * ...
  struct Product {
    // Whether it is about `expected` * x^`power`.
    bool Is(double expected, const Value* x, size_t power) const;

    double coefficient = 1;
    Values factors;
  };

  // The value of a one-element float32 constant.
  std::optional<double> Number(const Value* value);
  bool IsNumber(const Value* value, double expected);

  // Looks through Mul, and Div by a number, as far as nothing else uses their results.
  Product Factors(Value* value);
  // The same for the result of a Mul or Div, however it is used.
  Product FactorsOf(const Node& node);

  // If `value` is an Add of a number and another operand, those two.
  struct Offset {
    Value* operand;
    double number;
  };
  std::optional<Offset> PlusNumber(const Value* value);
  // The other operand if that number is about `expected`, else null.
  Value* Plus(const Value* value, double expected);

  // Whether none of the numbers seen so far has more axes than `x`. One that does changes the
  // result's shape, so it cannot be dropped.
  bool NumbersFit(const Value& x) const {
    return number_rank_ == 0 || number_rank_ <= LeastRank(x);
  }

 private:
  void Gather(Value* value, int depth, bool whatever_its_uses, Product& product);

  int number_rank_ = 0;
};

}  // namespace nnmux
