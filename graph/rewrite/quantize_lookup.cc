// Turns any element-wise function of one 8-bit tensor into a table.
#include <algorithm>
#include <cstring>
#include <numeric>

#include "graph/rewrite/quantize.h"

namespace nnmux {
namespace {

// Enough for a GELU or a hard swish that is spelled out, and a bound on the search.
constexpr int kMostVisits = 32;

// Every level of `type`, in the order of its bytes.
Tensor AllLevels(ElementType type) {
  uint8_t bytes[256];
  std::iota(std::begin(bytes), std::end(bytes), 0);
  return Tensor::Copy(type, {256}, bytes);
}

bool IsUniform(const Tensor& tensor) {
  const size_t size = SizeOf(tensor.type());
  return tensor.count() > 0 &&
         std::memcmp(tensor.data(), tensor.data() + size, tensor.byte_size() - size) == 0;
}

// An expression whose leaves are one tensor of levels and constants that hold a single number.
class UnaryExpression {
 public:
  explicit UnaryExpression(const Value& result) {
    valid_ = Visit(result) && source_ != nullptr &&
             (all_scalars_ || (result.shape && result.shape == source_->shape));
  }

  bool valid() const { return valid_; }
  Value* source() const { return source_; }

  // Builds `value` again for every level of the source, which folds to a constant.
  Value* Tabulate(Builder& builder, const Value& value) const {
    if (&value == source_) return builder.Constant(AllLevels(value.type));
    if (value.constant) {
      return builder.Constant(Tensor::Copy(value.type, {}, value.constant->data()));
    }
    NodeSpec spec = *value.producer;
    if (spec.op == "DequantizeLinear") spec.op = "nnmux::DequantizeConstant";
    Values inputs = value.producer->inputs;
    for (Value*& input : inputs) {
      if (input != nullptr) input = Tabulate(builder, *input);
    }
    return builder.Add(std::move(spec), std::move(inputs), 1)[0];
  }

 private:
  bool Visit(const Value& value) {
    if (++visits_ > kMostVisits) return false;
    if (value.constant) {
      all_scalars_ = all_scalars_ && value.rank() == 0;
      return IsUniform(*value.constant);
    }
    const Node* node = value.producer;
    if (node == nullptr || node->definition == nullptr || value.type != ElementType::kFloat32) {
      return false;
    }
    if (FindLevels(value) || (node->op == "Cast" && Is8Bit(node->inputs[0]->type))) {
      Value* levels = node->inputs[0];
      if (levels->constant) return Visit(*levels);
      if (source_ == nullptr) source_ = levels;
      return source_ == levels;
    }
    return node->definition->elementwise && node->outputs.size() == 1 &&
           std::ranges::all_of(node->inputs,
                               [&](Value* input) { return input == nullptr || Visit(*input); });
  }

  Value* source_ = nullptr;
  // Otherwise a constant may broadcast the source to another shape.
  bool all_scalars_ = true;
  int visits_ = 0;
  bool valid_ = false;
};

}  // namespace

bool FoldIntoLookup(Builder& builder, Node& quantize) {
  if (!PerTensorQuantization(quantize)) return false;
  const UnaryExpression expression(*quantize.inputs[0]);
  if (!expression.valid()) return false;
  const Value* table = expression.Tabulate(builder, *quantize.output());
  if (!table->constant) return false;
  return builder.Replace(quantize, {builder.Op(kQuantizedLookup, {expression.source()},
                                               {{"table", *table->constant}})});
}

bool SimplifyLookup(Builder& builder, Node& lookup) {
  const Tensor& table = *lookup.attributes.FindTensor("table");
  Value* input = lookup.inputs[0];
  if (table == AllLevels(input->type)) return builder.Replace(lookup, {input});
  const Node* earlier = input->ProducerIf(kQuantizedLookup);
  if (earlier == nullptr) return false;
  uint8_t joined[256];
  std::ranges::transform(earlier->attributes.FindTensor("table")->values<uint8_t>(), joined,
                         [&](uint8_t level) { return table.data<uint8_t>()[level]; });
  return builder.Replace(lookup,
                         {builder.Op(kQuantizedLookup, {earlier->inputs[0]},
                                     {{"table", Tensor::Copy(table.type(), {256}, joined)}})});
}

}  // namespace nnmux
