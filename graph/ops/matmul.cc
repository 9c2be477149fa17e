// MatMul and Gemm.
#include <algorithm>

#include "graph/builder.h"
#include "graph/ops/dense.h"
#include "graph/ops/math.h"
#include "graph/ops/movement.h"

namespace nnmux {
namespace {

Shape BatchOf(const Shape& operand) {
  return {operand.begin(), operand.end() - std::min<int64_t>(std::ssize(operand), 2)};
}

absl::Status MatMulShape(Node& node) {
  NNMUX_ASSIGN_OR_RETURN(const MatMulGeometry product,
                         ResolveMatMul(node.input_shape(0), node.input_shape(1)));
  node.output()->shape = product.output;
  return absl::OkStatus();
}

absl::Status GemmShape(Node& node) {
  Shape left = node.input_shape(0);
  Shape right = node.input_shape(1);
  if (left.size() != 2 || right.size() != 2) {
    return Invalid("inputs ", ToString(left), " and ", ToString(right), " must have rank 2");
  }
  if (node.attributes.Int("transA") != 0) std::swap(left[0], left[1]);
  if (node.attributes.Int("transB") != 0) std::swap(right[0], right[1]);
  NNMUX_ASSIGN_OR_RETURN(const MatMulGeometry product, ResolveMatMul(left, right));
  if (node.input(2) != nullptr) {
    const absl::StatusOr<Shape> sum = Broadcast(product.output, node.input_shape(2));
    if (!sum.ok() || *sum != product.output) {
      return Invalid("input 2 has shape ", ToString(node.input_shape(2)),
                     ", expected one that broadcasts to ", ToString(product.output));
    }
  }
  node.output()->shape = product.output;
  return absl::OkStatus();
}

// A Gemm whose input 0 need not be a matrix, as a MatMul. To be transposed, it needs a shape.
Value* GemmOfAnyRank(Builder& builder, const Draft& draft) {
  const auto transposed = [&](size_t index, std::string_view flag, int rank) {
    if (draft.attributes.Int(flag) == 0 || rank < 2) return draft.inputs[index];
    Ints permutation = AllAxes(rank);
    std::swap(permutation[rank - 2], permutation[rank - 1]);
    return builder.Transpose(draft.inputs[index], permutation);
  };
  const auto scaled = [&](Value* value, std::string_view name) {
    const float factor = draft.attributes.Float(name, 1);
    return factor == 1 ? value : builder.Op("Mul", {value, builder.Scalar(value->type, factor)});
  };
  Value* left = transposed(0, "transA", draft.inputs[0]->shape ? draft.inputs[0]->rank() : 0);
  Value* product = scaled(builder.Op("MatMul", {left, transposed(1, "transB", 2)}), "alpha");
  if (draft.input(2) == nullptr || draft.attributes.Float("beta", 1) == 0) return product;
  return builder.Op("Add", {product, scaled(draft.inputs[2], "beta")});
}

// Before opset 7, 'broadcast' only allowed what is now always allowed. Opset 29 lets input 0 have
// any rank, which the importer marks with 'any_rank'. A Gemm in the graph multiplies matrices.
void LowerGemm(Builder& builder, Draft& draft) {
  const bool any_rank = draft.attributes.Has("any_rank");
  draft.attributes.Erase("any_rank");
  draft.attributes.Erase("broadcast");
  const Value& left = *draft.inputs[0];
  const Value& right = *draft.inputs[1];
  if (!any_rank || !IsFloat(left.type) || !right.shape || right.rank() != 2) return;
  // A quantised layer of unknown rank is taken for a matrix's, or it would be computed in floats.
  if (left.shape ? left.rank() != 2
                 : draft.attributes.Int("transA") == 0 &&
                       right.ProducerIf("DequantizeLinear") == nullptr) {
    draft.results = {GemmOfAnyRank(builder, draft)};
  }
}

}  // namespace

absl::StatusOr<MatMulGeometry> ResolveMatMul(const Shape& left, const Shape& right) {
  if (left.empty() || right.empty() || left.back() != right[BatchOf(right).size()]) {
    return Invalid("shapes ", ToString(left), " and ", ToString(right),
                   " cannot be multiplied: expected [...,M,K] and [...,K,N]");
  }
  MatMulGeometry product{.left_batch = BatchOf(left), .right_batch = BatchOf(right)};
  NNMUX_ASSIGN_OR_RETURN(product.batch, Broadcast(product.left_batch, product.right_batch));
  for (Shape* batch : {&product.left_batch, &product.right_batch}) {
    batch->insert(batch->begin(), product.batch.size() - batch->size(), 1);
  }
  product.depth = left.back();
  product.output = product.batch;
  if (left.size() > 1) product.output.push_back(product.rows = left[left.size() - 2]);
  if (right.size() > 1) product.output.push_back(product.columns = right.back());
  return product;
}

void AddMatMulOperators(std::vector<Operator>& operators) {
  operators.push_back({.name = "MatMul",
                       .inputs = {2},
                       .infer_types = SameNumberTypes,
                       .infer_shapes = MatMulShape});
  operators.push_back({.name = "Gemm",
                       .inputs = {2, 3},
                       .attributes = {{"alpha", AttributeKind::kFloat},
                                      {"any_rank", AttributeKind::kInt},
                                      {"beta", AttributeKind::kFloat},
                                      {"broadcast", AttributeKind::kInt},
                                      {"transA", AttributeKind::kInt},
                                      {"transB", AttributeKind::kInt}},
                       .lower = LowerGemm,
                       .infer_types = SameNumberTypes,
                       .infer_shapes = GemmShape});
}

}  // namespace nnmux
