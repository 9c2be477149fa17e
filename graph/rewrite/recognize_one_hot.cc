// An embedding that is written as a product with one-hot rows, as JAX does, becomes a Gather:
// MatMul(Cast(Equal(index, [0, 1, ..., n - 1])), table).
#include <algorithm>
#include <cmath>
#include <cstring>

#include "graph/rewrite/recognize.h"

namespace nnmux {
namespace {

// Exporters build a shape in two or three nodes.
constexpr int kDeepestSearch = 4;

// Whether the last element of a list of extents is sure to be 1.
bool EndsWithOne(const Value& list, int depth) {
  if (list.constant) return list.count() > 0 && list.constant->DoubleAt(list.count() - 1) == 1;
  const Node* node = list.producer;
  return node != nullptr && depth > 0 && (node->op == "Cast" || node->op == "Concat") &&
         EndsWithOne(*node->inputs.back(), depth - 1);
}

// This must be told at load, without shapes, since the table is packed afterwards.
bool LastExtentIsOne(const Value& value, int depth) {
  if (value.shape) return value.rank() > 0 && value.shape->back() == 1;
  const Node* node = value.producer;
  if (node == nullptr || depth == 0) return false;
  if (node->op == "Unsqueeze") return node->inputs[1]->ScalarConstant() == -1.0;
  if (node->op == "Reshape") return EndsWithOne(*node->inputs[1], kDeepestSearch);
  return node->op == "Expand" && EndsWithOne(*node->inputs[1], kDeepestSearch) &&
         LastExtentIsOne(*node->inputs[0], depth - 1);
}

bool CountsUpTo(const Value& value, int64_t end) {
  if (!value.constant || value.rank() == 0 || value.count() != end || value.shape->back() != end) {
    return false;
  }
  for (int64_t index = 0; index < end; ++index) {
    if (value.constant->DoubleAt(index) != static_cast<double>(index)) return false;
  }
  return true;
}

bool RecognizeEmbedding(Builder& builder, Node& node) {
  const Node* cast = node.inputs[0]->ProducerIf("Cast");
  const Node* equal = cast != nullptr ? cast->inputs[0]->ProducerIf("Equal") : nullptr;
  const Tensor* table = node.constant(1);
  if (equal == nullptr || table == nullptr || table->type() != ElementType::kFloat32 ||
      table->shape().size() != 2 || table->count() == 0) {
    return false;
  }
  const size_t side = equal->constant(0) != nullptr ? 0 : 1;
  const Value& range = *equal->inputs[side];
  Value* index = equal->inputs[1 - side];
  const int64_t rows = table->shape()[0];
  const std::span<const float> weights = table->values<float>();
  if ((index->type != ElementType::kInt32 && index->type != ElementType::kInt64) ||
      !CountsUpTo(range, rows) || !LastExtentIsOne(*index, kDeepestSearch) ||
      range.rank() > std::max(LeastRank(*index), 1) ||
      // In the product, 0 times such a weight would spoil its whole column.
      !std::all_of(weights.begin(), weights.end(), [](float x) { return std::isfinite(x); })) {
    return false;
  }
  // An index out of range gives zeros: clipped to -1 or `rows`, it picks an added last row.
  absl::StatusOr<Tensor> padded = Tensor::Allocate(table->type(), {rows + 1, table->shape()[1]});
  if (!padded.ok()) return false;
  std::memcpy(padded->mutable_data(), table->data(), table->byte_size());
  Value* clipped = builder.Op("Clip", {builder.Op("Squeeze", {index, builder.Int64s({-1})}),
                                       builder.Scalar(index->type, -1),
                                       builder.Scalar(index->type, static_cast<double>(rows))});
  return builder.Replace(node,
                         {builder.Op("Gather", {builder.Constant(*std::move(padded)), clipped})});
}

}  // namespace

void AddOneHotRecognizer(Rules& rules) { rules.push_back({"MatMul", RecognizeEmbedding}); }

}  // namespace nnmux
