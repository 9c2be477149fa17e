#include "graph/ops/attention.h"

#include <algorithm>
#include <utility>

namespace nnmux {
namespace {

using enum AttributeKind;
using enum AttentionHeads::Input;
using enum RotaryHeads::Input;

// `attribute` gives the number of heads of a packed input.
absl::StatusOr<Heads> HeadsOf(const Node& node, size_t index, std::string_view attribute) {
  const Shape& shape = node.input_shape(index);
  if (shape.size() == 4) return Heads{shape[0], shape[1], shape[2], shape[3]};
  if (shape.size() != 3) {
    return Invalid("input ", index, " has shape ", ToString(shape), ", expected rank 3 or 4");
  }
  const int64_t heads = node.attributes.Int(attribute);
  if (heads < 1 || heads > shape[2] || shape[2] % heads != 0) {
    return Invalid("attribute '", attribute, "' is ", heads, ", expected a divisor of ", shape[2]);
  }
  return Heads{shape[0], heads, shape[1], shape[2] / heads, true};
}

absl::Status ExpectShape(const Node& node, size_t index, const Shape& expected) {
  if (node.input(index) == nullptr || node.input_shape(index) == expected) return absl::OkStatus();
  return Invalid("input ", index, " has shape ", ToString(node.input_shape(index)), ", expected ",
                 ToString(expected));
}

absl::Status ExpectBroadcast(const Node& node, size_t index, const Shape& shape, const Shape& to) {
  if (Broadcast(shape, to).value_or(Shape()) == to) return absl::OkStatus();
  return Invalid("input ", index, " has shape ", ToString(node.input_shape(index)),
                 ", expected one that broadcasts to ", ToString(to));
}

absl::Status CheckAttentionAttributes(const Attributes& attributes) {
  if (const int64_t mode = attributes.Int("qk_matmul_output_mode"); mode < 0 || mode > 3) {
    return Invalid("attribute 'qk_matmul_output_mode' is ", mode, ", expected 0 to 3");
  }
  for (const std::string_view name : {"left_window_size", "right_window_size"}) {
    if (attributes.Int(name) >= -1) continue;
    return Invalid("attribute '", name, "' is ", attributes.Int(name), ", expected -1 or more");
  }
  return absl::OkStatus();
}

absl::Status AttentionTypes(Node& node) {
  const ElementType type = node.inputs[kQuery]->type;
  const ElementType value_type = node.inputs[kValue]->type;
  if (!IsFloat(type) || !IsFloat(value_type)) {
    return Invalid("inputs 'Q' and 'V' are ", Name(type), " and ", Name(value_type),
                   ", expected floats");
  }
  const bool has_past = node.input(kPastKey) != nullptr;
  if (has_past != (node.input(kPastValue) != nullptr) ||
      (has_past && node.input(kKeyCounts) != nullptr)) {
    return Invalid("expected both of 'past_key' and 'past_value', or 'nonpad_kv_seqlen', or none");
  }
  NNMUX_RETURN_IF_ERROR(ExpectType(node, kKey, {type}));
  NNMUX_RETURN_IF_ERROR(ExpectType(node, kPastKey, {type}));
  NNMUX_RETURN_IF_ERROR(ExpectType(node, kPastValue, {value_type}));
  NNMUX_RETURN_IF_ERROR(ExpectType(node, kKeyCounts, {ElementType::kInt64}));
  for (Value* output : node.outputs) output->type = type;
  if (Value* present_value = node.output(2)) present_value->type = value_type;
  return CheckAttentionAttributes(node.attributes);
}

absl::Status AttentionShapes(Node& node) {
  NNMUX_ASSIGN_OR_RETURN(AttentionHeads heads, ResolveAttentionHeads(node));
  Heads result = heads.query;
  result.depth = heads.value.depth;
  NNMUX_RETURN_IF_ERROR(CheckShape(node.output()->type, result.Unpacked()));
  const Shape scores = heads.Scores();
  heads.key.length = heads.value.length = scores.back();
  const Shape shapes[] = {result.AsStored(), heads.key.Unpacked(), heads.value.Unpacked(), scores};
  for (size_t index = 0; index < node.outputs.size(); ++index) {
    node.outputs[index]->shape = shapes[index];
  }
  return absl::OkStatus();
}

absl::Status RotaryTypes(Node& node) {
  const ElementType type = node.inputs[kData]->type;
  if (!IsFloat(type)) return Invalid("input 0 is ", Name(type), ", expected floats");
  node.output()->type = type;
  NNMUX_RETURN_IF_ERROR(ExpectType(node, kCosines, {type}));
  NNMUX_RETURN_IF_ERROR(ExpectType(node, kSines, {type}));
  return ExpectType(node, kPositions, {ElementType::kInt64});
}

absl::Status RotaryShape(Node& node) {
  NNMUX_RETURN_IF_ERROR(ResolveRotaryHeads(node).status());
  return ShapeOfFirstInput(node);
}

}  // namespace

absl::StatusOr<AttentionHeads> ResolveAttentionHeads(const Node& node) {
  NNMUX_ASSIGN_OR_RETURN(const Heads query, HeadsOf(node, kQuery, "q_num_heads"));
  NNMUX_ASSIGN_OR_RETURN(const Heads key, HeadsOf(node, kKey, "kv_num_heads"));
  NNMUX_ASSIGN_OR_RETURN(const Heads value, HeadsOf(node, kValue, "kv_num_heads"));
  if (key.heads == 0 || query.heads % key.heads != 0) {
    return Invalid("the keys have ", key.heads, " heads, expected a divisor of ", query.heads);
  }
  const Value* past_key = node.input(kPastKey);
  const int64_t past = past_key != nullptr && past_key->rank() == 4 ? (*past_key->shape)[2] : 0;
  for (const auto& [index, depth] :
       {std::pair(kKey, query.depth), std::pair(kValue, value.depth)}) {
    const Heads expected{query.batch, key.heads, key.length, depth, query.packed};
    NNMUX_RETURN_IF_ERROR(ExpectShape(node, index, expected.AsStored()));
    NNMUX_RETURN_IF_ERROR(ExpectShape(node, index == kKey ? kPastKey : kPastValue,
                                      {query.batch, key.heads, past, depth}));
  }
  NNMUX_RETURN_IF_ERROR(ExpectShape(node, kKeyCounts, {query.batch}));
  const AttentionHeads heads{query, key, value, past};
  if (node.input(kMask) != nullptr) {
    // A mask may be short of keys.
    Shape mask = node.input_shape(kMask);
    if (!mask.empty()) mask.back() = std::max(mask.back(), heads.all_keys());
    NNMUX_RETURN_IF_ERROR(ExpectBroadcast(node, kMask, mask, heads.Scores()));
  }
  return heads;
}

absl::StatusOr<RotaryHeads> ResolveRotaryHeads(const Node& node) {
  NNMUX_ASSIGN_OR_RETURN(const Heads data, HeadsOf(node, kData, "num_heads"));
  int64_t rotated = node.attributes.Int("rotary_embedding_dim");
  if (rotated == 0) rotated = data.depth;
  if (rotated < 0 || rotated > data.depth || rotated % 2 != 0) {
    return Invalid("it rotates ", rotated, " elements of each head, expected an even number up to ",
                   data.depth);
  }
  const int64_t pairs = rotated / 2;
  const bool looks_up = node.input(kPositions) != nullptr;
  Shape table = node.input_shape(kCosines);
  table.resize(looks_up ? 2 : 3, 1);
  table.back() = pairs;
  NNMUX_RETURN_IF_ERROR(ExpectShape(node, kCosines, table));
  NNMUX_RETURN_IF_ERROR(ExpectShape(node, kSines, table));
  NNMUX_RETURN_IF_ERROR(
      looks_up ? ExpectBroadcast(node, kPositions, node.input_shape(kPositions),
                                 {data.batch, data.length})
               : ExpectBroadcast(node, kCosines, table, {data.batch, data.length, pairs}));
  return RotaryHeads{data, pairs};
}

void AddAttentionOperators(std::vector<Operator>& operators) {
  operators.push_back({.name = "Attention",
                       .since = 23,
                       .inputs = {3, 7},
                       .outputs = {1, 4},
                       .attributes = {{"is_causal", kInt},
                                      {"kv_num_heads", kInt},
                                      {"left_window_size", kInt},
                                      {"q_num_heads", kInt},
                                      {"qk_matmul_output_mode", kInt},
                                      {"right_window_size", kInt},
                                      {"scale", kFloat},
                                      {"softcap", kFloat},
                                      {"softmax_precision", kInt}},
                       .infer_types = AttentionTypes,
                       .infer_shapes = AttentionShapes});
  operators.push_back(
      {.name = "RotaryEmbedding",
       .since = 23,
       .inputs = {3, 4},
       .attributes = {{"interleaved", kInt}, {"num_heads", kInt}, {"rotary_embedding_dim", kInt}},
       .infer_types = RotaryTypes,
       .infer_shapes = RotaryShape});
}

}  // namespace nnmux
