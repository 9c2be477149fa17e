#include "graph/ops/math.h"

#include <numeric>

#include "graph/ops/families.h"

namespace nnmux {
namespace {

// The rank, if the shape is known or the producer fixes it.
std::optional<int64_t> KnownRank(const Value& value) {
  if (value.shape) return value.rank();
  const Node* transpose = value.ProducerIf("Transpose");
  if (transpose == nullptr || !transpose->attributes.Has("perm")) return std::nullopt;
  return std::ssize(transpose->attributes.IntList("perm"));
}

}  // namespace

void AddMathOperators(std::vector<Operator>& operators) {
  AddElementwiseOperators(operators);
  AddReductionOperators(operators);
  AddNormalizationOperators(operators);
  AddLossOperators(operators);
}

absl::Status SameFloatTypes(Node& node) {
  const ElementType type = node.inputs[0]->type;
  return IsFloat(type) ? SameTypes(node) : Invalid("input 0 is ", Name(type), ", expected floats");
}

absl::Status SameNumberTypes(Node& node) {
  const ElementType type = node.inputs[0]->type;
  if (IsFloat(type) || IsInteger(type)) return SameTypes(node);
  return Invalid("input 0 is ", Name(type), ", expected floats or integers");
}

absl::Status BroadcastToFirstInput(Node& node) {
  const Shape& shape = node.input_shape(0);
  for (size_t index = 1; index < node.inputs.size(); ++index) {
    if (node.input(index) == nullptr) continue;
    const absl::StatusOr<Shape> both = Broadcast(shape, node.input_shape(index));
    if (!both.ok() || *both != shape) {
      return Invalid("input ", index, " has shape ", ToString(node.input_shape(index)),
                     ", expected one that broadcasts to ", ToString(shape));
    }
  }
  return ShapeOfFirstInput(node);
}

Value* CastTo(Builder& builder, Value* value, ElementType type) {
  return builder.Op("Cast", {value}, {{"to", static_cast<int64_t>(type)}});
}

Value* AlignWithAxis(Builder& builder, Value* value, Value* other, int64_t axis) {
  if (axis < 0 || axis > kMaxRank) {
    builder.Fail(Invalid("axis is ", axis, ", expected 0 to ", kMaxRank));
    return value;
  }
  if (const std::optional<int64_t> rank = KnownRank(*other); rank && value->shape) {
    if (value->count() == 1 && value->rank() <= *rank) return value;
    if (axis > *rank - value->rank()) {
      builder.Fail(Invalid("shape ", ToString(*value->shape), " does not fit at axis ", axis,
                           " of a tensor of rank ", *rank));
      return value;
    }
    Shape shape = *value->shape;
    shape.resize(*rank - axis, 1);
    return builder.Reshape(value, shape);
  }
  Value* shape = builder.Op("Shape", {value});
  Value* other_rank = builder.Op("Shape", {builder.Op("Shape", {other})});
  Value* used = builder.Op("Add", {builder.Op("Shape", {shape}), builder.Int64s({axis})});
  Value* missing = builder.Op("Max", {builder.Op("Sub", {other_rank, used}), builder.Int64s({0})});
  Value* ones = builder.Op("Expand", {builder.Int64s({1}), missing});
  return builder.Op("Reshape", {value, builder.Op("Concat", {shape, ones}, {{"axis", 0}})},
                    {{"allowzero", 1}});
}

Value* AxesFrom(Builder& builder, Value* value, int64_t first) {
  const std::optional<int64_t> rank = KnownRank(*value);
  if (first < -rank.value_or(kMaxRank) || first > rank.value_or(kMaxRank)) {
    builder.Fail(Invalid("axis ", first, " is out of range for rank ", rank.value_or(kMaxRank)));
    return value;
  }
  if (first < 0 || rank) {
    Ints axes(first < 0 ? -first : *rank - first);
    std::iota(axes.begin(), axes.end(), first);
    return builder.Int64s(axes);
  }
  return builder.Op("Range", {builder.Constant(Tensor::Scalar(first)),
                              builder.Op("Size", {builder.Op("Shape", {value})}),
                              builder.Constant(Tensor::Scalar(int64_t{1}))});
}

Moments MomentsOf(Builder& builder, Value* x, Value* axes) {
  Value* mean = builder.Op("ReduceMean", {x, axes});
  Value* centered = builder.Op("Sub", {x, mean});
  return {mean, centered, MeanSquare(builder, centered, axes)};
}

Value* MeanSquare(Builder& builder, Value* x, Value* axes) {
  return builder.Op("ReduceMean", {builder.Op("Mul", {x, x}), axes});
}

Value* InverseDeviation(Builder& builder, Value* variance, const Attributes& attributes) {
  if (!builder.ok()) return variance;
  Value* epsilon = builder.Scalar(variance->type, attributes.Float("epsilon", kDefaultEpsilon));
  return builder.Op("Reciprocal", {builder.Op("Sqrt", {builder.Op("Add", {variance, epsilon})})});
}

}  // namespace nnmux
