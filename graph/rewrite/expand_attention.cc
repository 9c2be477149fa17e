#include "graph/rewrite/expand_attention.h"

#include <cmath>
#include <limits>

#include "graph/ops/attention.h"
#include "graph/ops/math.h"

namespace nnmux {
namespace {

using enum AttentionHeads::Input;
using enum RotaryHeads::Input;

constexpr double kMinusInfinity = -std::numeric_limits<double>::infinity();

Value* WithRank(Builder& builder, Value* value, size_t rank) {
  Shape shape = *value->shape;
  shape.insert(shape.begin(), rank - shape.size(), 1);
  return builder.Reshape(value, shape);
}

// Works on [batch, key heads, queries' heads for each, rows, columns], so that shared keys and
// values are broadcast and not copied.
class AttentionExpansion {
 public:
  AttentionExpansion(Builder& builder, const Node& node)
      : builder_(builder),
        node_(node),
        heads_(*ResolveAttentionHeads(node)),
        type_(node.output()->type) {}

  Values Build() {
    Value* keys = Present(kKey, heads_.key, kPastKey);
    Value* values = Present(kValue, heads_.value, kPastValue);
    Value* bias = Bias();
    if (bias != nullptr) bias = Grouped(bias);

    // In the order of the attribute 'qk_matmul_output_mode'.
    Value* stages[4];
    stages[0] = Op("MatMul", Grouped(Unpacked(kQuery, heads_.query)),
                   builder_.Transpose(Grouped(keys), {0, 1, 2, 4, 3}));
    const double usual_scale = 1 / std::sqrt(static_cast<double>(heads_.query.depth));
    stages[0] =
        Op("Mul", stages[0],
           Real(node_.attributes.Has("scale") ? node_.attributes.Float("scale") : usual_scale));
    stages[1] = Capped(stages[0]);
    stages[2] = bias != nullptr ? Op("Add", stages[1], bias) : stages[1];
    Value* weights = builder_.Op("Softmax", {stages[2]});
    Value* mixed = Op("MatMul", weights, Grouped(CastTo(builder_, values, type_)));
    mixed = ZeroIfBlind(mixed, bias);
    if (heads_.query.packed) mixed = builder_.Transpose(mixed, {0, 3, 1, 2, 4});

    Values results = {builder_.Reshape(mixed, node_.output_shape()), keys, values};
    if (node_.output(3) != nullptr) {
      stages[3] = ZeroIfBlind(weights, bias);
      results.push_back(
          builder_.Reshape(stages[node_.attributes.Int("qk_matmul_output_mode")], heads_.Scores()));
    }
    return results;
  }

 private:
  Value* Op(std::string_view op, Value* a, Value* b) { return builder_.Op(op, {a, b}); }
  Value* Real(double value) { return builder_.Scalar(type_, value); }
  Value* Whole(int64_t value) { return builder_.Constant(Tensor::Scalar(value)); }
  Value* CountTo(int64_t end) { return builder_.Op("Range", {Whole(0), Whole(end), Whole(1)}); }

  Value* Unpacked(size_t index, const Heads& heads) {
    if (!heads.packed) return node_.inputs[index];
    return builder_.Transpose(builder_.Reshape(node_.inputs[index], {heads.batch, heads.length,
                                                                     heads.heads, heads.depth}),
                              {0, 2, 1, 3});
  }

  Value* Present(size_t index, const Heads& heads, size_t past) {
    Value* fresh = Unpacked(index, heads);
    if (node_.input(past) == nullptr) return fresh;
    return builder_.Op("Concat", {node_.inputs[past], fresh}, {{"axis", 2}});
  }

  // Splits the second of four axes, whose extent is 1 or a multiple of the keys' heads.
  Value* Grouped(Value* value) {
    if (!builder_.ok()) return value;
    Shape shape = *WithRank(builder_, value, 4)->shape;
    const int64_t groups = shape[1] == 1 ? 1 : heads_.key.heads;
    shape[1] /= groups;
    shape.insert(shape.begin() + 1, groups);
    return builder_.Reshape(value, shape);
  }

  Value* Capped(Value* scores) {
    const float cap = node_.attributes.Float("softcap");
    if (!(cap > 0)) return scores;
    return Op("Mul", builder_.Op("Tanh", {Op("Div", scores, Real(cap))}), Real(cap));
  }

  // A query that may attend to no key gives zeros.
  Value* ZeroIfBlind(Value* rows, Value* bias) {
    if (bias == nullptr) return rows;
    Value* blind = Op("Equal", Op("ReduceMax", bias, builder_.Int64s({-1})), Real(kMinusInfinity));
    return builder_.Op("Where", {blind, Real(0), rows});
  }

  Value* Allowing(Value* allowed) {
    return builder_.Op("Where", {allowed, Real(0), Real(kMinusInfinity)});
  }

  Value* MaskBias() {
    Value* mask = node_.inputs[kMask];
    const int64_t missing = mask->rank() > 0 ? heads_.all_keys() - mask->shape->back() : 0;
    Value* bias = mask->type == ElementType::kBool ? Allowing(mask) : CastTo(builder_, mask, type_);
    if (missing <= 0) return bias;
    return builder_.Op(
        "Pad", {bias, builder_.Int64s({0, missing}), Real(kMinusInfinity), builder_.Int64s({-1})});
  }

  // What is added to the scores, or null.
  Value* Bias() {
    Value* bias = node_.input(kMask) != nullptr ? MaskBias() : nullptr;
    const auto require = [&](Value* allowed) {
      bias = bias != nullptr ? Op("Add", bias, Allowing(allowed)) : Allowing(allowed);
    };
    Value* keys = CountTo(heads_.all_keys());
    // The queries stand for the last of the keys that count.
    Value* first_query = Whole(heads_.past);
    if (Value* counts = node_.input(kKeyCounts)) {
      counts = builder_.Reshape(counts, {heads_.query.batch, 1, 1, 1});
      require(Op("Less", keys, counts));
      first_query = Op("Sub", counts, Whole(heads_.query.length));
    }
    const Attributes& attributes = node_.attributes;
    const int64_t left = attributes.Int("left_window_size", -1);
    const int64_t right =
        attributes.Int("is_causal") != 0 ? 0 : attributes.Int("right_window_size", -1);
    if (left < 0 && right < 0) return bias;
    Value* queries = builder_.Reshape(CountTo(heads_.query.length), {heads_.query.length, 1});
    Value* ahead = Op("Sub", keys, Op("Add", queries, first_query));
    if (left >= 0) require(Op("GreaterOrEqual", ahead, Whole(-left)));
    if (right >= 0) require(Op("LessOrEqual", ahead, Whole(right)));
    return bias;
  }

  Builder& builder_;
  const Node& node_;
  const AttentionHeads heads_;
  const ElementType type_;
};

bool ExpandAttention(Builder& builder, Node& node) {
  return node.HasShapes() && builder.Replace(node, AttentionExpansion(builder, node).Build());
}

// The cosines or sines, as they broadcast over half of each head.
Value* Angles(Builder& builder, const Node& node, size_t index, bool packed) {
  Value* angles = node.inputs[index];
  if (Value* positions = node.input(kPositions)) {
    angles = builder.Op("Gather", {angles, WithRank(builder, positions, 2)});
  }
  return builder.Op("Unsqueeze", {angles, builder.Int64s({packed ? 2 : 1})});
}

bool ExpandRotaryEmbedding(Builder& builder, Node& node) {
  if (!node.HasShapes()) return false;
  const RotaryHeads rotary = *ResolveRotaryHeads(node);
  const Heads& heads = rotary.data;
  const int64_t pairs = rotary.pairs;
  Shape shape =
      heads.packed ? Shape{heads.batch, heads.length, heads.heads, heads.depth} : heads.Unpacked();
  Value* data = builder.Reshape(node.inputs[kData], shape);
  Value* last_axis = builder.Int64s({-1});
  const auto slice = [&](int64_t begin, int64_t end, int64_t step) {
    return builder.Op("Slice", {data, builder.Int64s({begin}), builder.Int64s({end}), last_axis,
                                builder.Int64s({step})});
  };
  const auto op = [&](std::string_view name, Value* a, Value* b) {
    return builder.Op(name, {a, b});
  };
  const auto join = [&](Value* a, Value* b) {
    return builder.Op("Concat", {a, b}, {{"axis", -1}});
  };

  const bool interleaved = node.attributes.Int("interleaved") != 0;
  Value* x = interleaved ? slice(0, 2 * pairs, 2) : slice(0, pairs, 1);
  Value* y = interleaved ? slice(1, 2 * pairs, 2) : slice(pairs, 2 * pairs, 1);
  Value* cosines = Angles(builder, node, kCosines, heads.packed);
  Value* sines = Angles(builder, node, kSines, heads.packed);
  Value* new_x = op("Sub", op("Mul", x, cosines), op("Mul", y, sines));
  Value* new_y = op("Add", op("Mul", x, sines), op("Mul", y, cosines));
  shape.back() = 2 * pairs;
  Value* result =
      interleaved
          ? builder.Reshape(
                join(op("Unsqueeze", new_x, last_axis), op("Unsqueeze", new_y, last_axis)), shape)
          : join(new_x, new_y);
  if (2 * pairs < heads.depth) result = join(result, slice(2 * pairs, heads.depth, 1));
  return builder.Replace(node, {builder.Reshape(result, node.output_shape())});
}

}  // namespace

void AddAttentionExpandingRules(Rules& rules) {
  rules.insert(rules.end(),
               {{"Attention", ExpandAttention}, {"RotaryEmbedding", ExpandRotaryEmbedding}});
}

}  // namespace nnmux
