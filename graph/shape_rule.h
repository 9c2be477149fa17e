// The rule that gives an operator's output shapes, where its plugin has no way to. docs/ops.md
// describes the language:
//
//   input0                                        like the first input
//   [input0[:2], input0[2] * scale, input0[3]]    from inputs' extents and attributes
//   [input0[:-1], k]; int64 [input0[:-1], k]      two outputs, the second with a type
#pragma once

#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "graph/attributes.h"

namespace nnmux {

class ShapeRule {
 public:
  // Its value is a number or a list of numbers.
  struct Term {
    enum class Kind {
      kNumber,
      kInput,      // The shape of input `number`.
      kAttribute,  // `name`, or else its one operand, if it has one.
      kList,       // Lists among its operands are spliced in.
      kIndex,      // operands[0][operands[1]]
      kSlice,      // operands[0][operands[1]:operands[2]]
      kBinary,     // `name` is one of + - * / % ceil_div min max.
    };

    Kind kind = Kind::kNumber;
    int64_t number = 0;
    std::string name;
    std::vector<Term> operands;
  };

  struct Output {
    ElementType type = ElementType::kUndefined;  // If the rule states none.
    std::optional<Term> shape;                   // Nothing if it states only a type.
  };

  // Empty text is a rule for no output.
  static absl::StatusOr<ShapeRule> Parse(std::string_view text);

  ElementType TypeOf(size_t output) const;
  bool HasShapeOf(size_t output) const;
  // Needs HasShapeOf(output). The result has passed CheckShape() for elements of one byte.
  absl::StatusOr<Shape> ShapeOf(size_t output, std::span<const Shape> inputs,
                                const Attributes& attributes) const;

 private:
  std::vector<Output> outputs_;
};

}  // namespace nnmux
