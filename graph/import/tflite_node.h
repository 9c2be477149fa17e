// Lowers TFLite's operators to ONNX's.
//
// A quantised operator becomes DequantizeLinear on each input, the float operator, its fused
// activation and QuantizeLinear. Transposes and Reshapes stay outside that pattern, on the
// integers, so that rewrites can fold it into one integer kernel.
#pragma once

#include <optional>
#include <string_view>
#include <vector>

#include "graph/builder.h"
#include "graph/import/tflite_file.h"
#include "graph/import/tflite_variables.h"

namespace nnmux {

// Adds the operators of subgraph `index`, fed by `inputs`, and returns its outputs. Without
// `variables`, as in a branch or a loop, it may use none.
absl::StatusOr<Values> AddTfliteSubgraph(TfliteFile& file, int64_t index, Builder& builder,
                                         const Values& inputs,
                                         TfliteVariables* variables = nullptr);

// One operator, as its lowering sees it. As with Builder, the first error sticks and later calls
// return harmless placeholders, so a lowering need check ok() only before it computes with numbers.
class TfliteNode {
 public:
  struct Operand : TfliteTensor {
    bool present = false;
    Value* value = nullptr;
    bool updated = false;
  };

  TfliteNode(TfliteFile& file, const tflite::Operator& op, std::string label, Builder& builder,
             std::vector<Operand> inputs, std::vector<Operand> outputs);

  // With every field at its default if the operator has no such options.
  template <typename Table>
  const Table& options() const {
    const bool present = op_.options_type() == tflite::OptionsTraits<Table>::enum_value;
    return *static_cast<const Table*>(present && op_.options() ? op_.options() : EmptyTable());
  }

  size_t input_count() const { return inputs_.size(); }
  size_t output_count() const { return outputs_.size(); }
  bool Has(size_t index) const { return index < inputs_.size() && inputs_[index].present; }
  const Operand& input(size_t index);
  const Operand& output(size_t index = 0);
  int64_t Rank(size_t index);
  // Nothing if it is dynamic. The second form fails then, and gives 1.
  std::optional<int64_t> Extent(size_t index, size_t axis);
  int64_t FixedExtent(size_t index, size_t axis);

  // An input as it is stored.
  Value* Stored(size_t index);
  Values AllStored();
  // An input's real numbers, optionally transposed.
  Value* Real(size_t index, const Ints& permutation = {});
  // The real numbers of `stored`, which holds those of input `index` with the same channel axis.
  Value* Dequantized(Value* stored, size_t index);
  // The real bias of a product of inputs `data` and `weights`, or null if it is left out.
  Value* Bias(size_t index, size_t data, size_t weights);
  // An integer input as int64; the second form makes a list of it, whatever its rank.
  Value* Int64(size_t index);
  Value* Int64List(size_t index);
  // The values of an input that must be constant, and of one that must be a single number too.
  Ints ConstantInts(size_t index);
  int64_t ConstantInt(size_t index);

  // Gives an input, which must be a variable tensor, its next value.
  void Update(size_t index, Value* value);

  // Applies the activation, and quantises if output 0 is quantised.
  Value* Quantized(Value* real, tflite::Fused activation = tflite::Fused::NONE);
  Value* Cast(Value* value, ElementType type);
  Value* Op(std::string_view op, Values inputs, Attributes attributes = {}) {
    return builder_.Op(op, std::move(inputs), std::move(attributes));
  }
  // A number of `like`'s type.
  Value* Number(const Value* like, double number) { return builder_.Scalar(like->type, number); }
  Value* Int64s(const Ints& values) { return builder_.Int64s(values); }

  // Has a plugin compute the operator, and returns the outputs as they are stored.
  Values AddPlugin(const PluginOffer& offer);

  void Fail(const absl::Status& status);
  bool ok() const { return builder_.ok(); }
  Builder& builder() { return builder_; }
  TfliteFile& file() { return file_; }

 private:
  static const void* EmptyTable();
  const Operand& Find(const std::vector<Operand>& operands, size_t index, std::string_view role);
  Value* Convert(std::string_view op, Value* value, const TfliteTensor& levels, int64_t axis);

  TfliteFile& file_;
  const tflite::Operator& op_;
  std::string label_;
  Builder& builder_;
  std::vector<Operand> inputs_;
  std::vector<Operand> outputs_;
  Operand missing_;
};

struct TfliteLowering {
  tflite::Builtin code;
  // Returns the outputs as they are stored. It gets `op`, so that it can serve several operators.
  Values (*lower)(TfliteNode& node, std::string_view op);
  std::string_view op;
};

std::span<const TfliteLowering> TfliteControlLowerings();
std::span<const TfliteLowering> TfliteLayerLowerings();
std::span<const TfliteLowering> TfliteMathLowerings();
std::span<const TfliteLowering> TfliteMovementLowerings();

}  // namespace nnmux
