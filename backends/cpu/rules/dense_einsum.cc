// Einsum's inputs are contracted from left to right, each pair by one batched MatMul.
#include <algorithm>

#include "backends/cpu/rules/dense.h"
#include "graph/ops/einsum.h"

namespace nnmux {
namespace {

bool Contains(const Ints& labels, int64_t label) {
  return std::find(labels.begin(), labels.end(), label) != labels.end();
}

Ints Among(Ints labels, const Ints& others) {
  std::erase_if(labels, [&](int64_t label) { return !Contains(others, label); });
  return labels;
}

Ints Without(Ints labels, const Ints& others) {
  std::erase_if(labels, [&](int64_t label) { return Contains(others, label); });
  return labels;
}

Ints Joined(Ints labels, const Ints& more) {
  labels.insert(labels.end(), more.begin(), more.end());
  return labels;
}

// A value with a label for each axis.
struct Operand {
  Value* value;
  Ints labels;
};

class Contraction {
 public:
  Contraction(Builder& builder, Equation equation)
      : builder_(builder), equation_(std::move(equation)) {}

  Value* Build(const Values& inputs) {
    // needed[i]: the labels that something after input i uses.
    std::vector<Ints> needed(inputs.size(), equation_.output);
    for (size_t index = inputs.size() - 1; index > 0; --index) {
      needed[index - 1] = Joined(needed[index], Without(equation_.inputs[index], needed[index]));
    }
    Operand result = Simplified(inputs[0], equation_.inputs[0]);
    for (size_t index = 1; index < inputs.size() && builder_.ok(); ++index) {
      result = Multiply(result, Simplified(inputs[index], equation_.inputs[index]), needed[index]);
    }
    result = Summed(result, equation_.output);
    return builder_.Reshape(Arranged(result, Among(equation_.output, result.labels)),
                            equation_.ShapeOf(equation_.output));
  }

 private:
  int64_t Count(const Ints& labels) const { return ElementCount(equation_.ShapeOf(labels)); }

  // `order` has the operand's labels, repeated as often.
  Value* Arranged(const Operand& operand, const Ints& order) {
    Ints permutation;
    for (const int64_t label : order) {
      int64_t axis = 0;
      while (operand.labels[axis] != label || Contains(permutation, axis)) ++axis;
      permutation.push_back(axis);
    }
    return builder_.Transpose(operand.value, permutation);
  }

  // Drops axes of extent 1, which settles broadcasting, and takes diagonals.
  Operand Simplified(Value* input, const Ints& labels) {
    Operand operand;
    for (size_t axis = 0; axis < labels.size(); ++axis) {
      if ((*input->shape)[axis] != 1) operand.labels.push_back(labels[axis]);
    }
    operand.value = builder_.Reshape(input, equation_.ShapeOf(operand.labels));
    for (const int64_t label : labels) {
      const auto repeats = std::count(operand.labels.begin(), operand.labels.end(), label);
      if (repeats > 1) operand = Diagonal(operand, label, repeats);
    }
    return operand;
  }

  // With the repeated axes merged into one, the diagonal is a slice with a step.
  Operand Diagonal(const Operand& operand, int64_t label, int64_t repeats) {
    const Ints others = Without(operand.labels, {label});
    const Ints repeated(repeats, label);
    int64_t step = 0;
    for (const int64_t stride : RowMajorStrides(equation_.ShapeOf(repeated))) step += stride;
    Value* merged = builder_.Reshape(Arranged(operand, Joined(others, repeated)),
                                     Joined(equation_.ShapeOf(others), {Count(repeated)}));
    return {builder_.Op("Slice", {merged, builder_.Int64s({0}), builder_.Int64s({Count(repeated)}),
                                  builder_.Int64s({-1}), builder_.Int64s({step})}),
            Joined(others, {label})};
  }

  // Sums over the labels that are not `kept`.
  Operand Summed(const Operand& operand, const Ints& kept) {
    Ints axes;
    for (int64_t axis = 0; axis < std::ssize(operand.labels); ++axis) {
      if (!Contains(kept, operand.labels[axis])) axes.push_back(axis);
    }
    if (axes.empty()) return operand;
    return {builder_.Op("ReduceSum", {operand.value, builder_.Int64s(axes)}, {{"keepdims", 0}}),
            Among(operand.labels, kept)};
  }

  Value* AsMatrices(const Operand& operand, const Ints& batch, const Ints& rows,
                    const Ints& columns) {
    return builder_.Reshape(Arranged(operand, Joined(Joined(batch, rows), columns)),
                            {Count(batch), Count(rows), Count(columns)});
  }

  Operand Multiply(Operand left, Operand right, const Ints& needed) {
    left = Summed(left, Joined(needed, right.labels));
    right = Summed(right, Joined(needed, left.labels));
    const Ints shared = Among(left.labels, right.labels);
    const Ints batch = Among(shared, needed);
    const Ints depth = Without(shared, needed);
    const Ints rows = Without(left.labels, shared);
    const Ints columns = Without(right.labels, shared);
    Value* product = builder_.Op(
        "MatMul", {AsMatrices(left, batch, rows, depth), AsMatrices(right, batch, depth, columns)});
    const Ints labels = Joined(Joined(batch, rows), columns);
    return {builder_.Reshape(product, equation_.ShapeOf(labels)), labels};
  }

  Builder& builder_;
  Equation equation_;
};

}  // namespace

bool LowerEinsum(Builder& builder, Node& node) {
  if (!node.HasShapes()) return false;
  return builder.Replace(node, {Contraction(builder, *ResolveEinsum(node)).Build(node.inputs)});
}

}  // namespace nnmux
