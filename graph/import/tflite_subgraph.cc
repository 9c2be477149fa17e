// Walks a TFLite subgraph's operators, which are stored in the order in which they run.
#include <algorithm>

#include "graph/import/tflite_node.h"

namespace nnmux {
namespace {

// Bounds the stack.
constexpr size_t kMostDepth = 16;

tflite::Builtin BuiltinOf(const tflite::OperatorCode& code) {
  return std::max(code.code(), static_cast<tflite::Builtin>(code.small_code()));
}

std::string OperatorName(const tflite::OperatorCode& code) {
  if (BuiltinOf(code) == tflite::Builtin::CUSTOM) return flatbuffers::GetString(code.custom_code());
  const std::string name = tflite::EnumNameBuiltin(BuiltinOf(code));
  return name.empty() ? Cat("builtin ", static_cast<int>(BuiltinOf(code))) : name;
}

absl::StatusOr<TfliteLowering> FindLowering(const tflite::OperatorCode& code) {
  for (const auto family : {TfliteLayerLowerings, TfliteMathLowerings, TfliteMovementLowerings,
                            TfliteControlLowerings}) {
    for (const TfliteLowering& lowering : family()) {
      if (lowering.code == BuiltinOf(code)) return lowering;
    }
  }
  if (BuiltinOf(code) != tflite::Builtin::CUSTOM) {
    return Unsupported("this operator is not supported");
  }
  if (OperatorName(code) == "edgetpu-custom-op") {
    return Unsupported("the model is compiled for the Edge TPU; use the one it was compiled from");
  }
  return Unsupported("custom operators are not supported");
}

class SubgraphImporter {
 public:
  SubgraphImporter(TfliteFile& file, const tflite::Subgraph& subgraph, Builder& builder)
      : file_(file), subgraph_(subgraph), builder_(builder) {}

  absl::StatusOr<Values> Import(const Values& inputs) {
    const Ints indices = ToInts(subgraph_.inputs());
    if (indices.size() != inputs.size()) {
      return Invalid("has ", indices.size(), " inputs, expected ", inputs.size());
    }
    for (size_t index = 0; index < inputs.size(); ++index) {
      NNMUX_ASSIGN_OR_RETURN(const Operand input, Declared(indices[index]));
      NNMUX_RETURN_IF_ERROR(Define(indices[index], input, inputs[index]));
    }
    for (int64_t index = 0; index < Count(subgraph_.operators()); ++index) {
      NNMUX_RETURN_IF_ERROR(AddOperator(*subgraph_.operators()->Get(index), index));
    }
    Values outputs;
    for (const int64_t index : ToInts(subgraph_.outputs())) {
      NNMUX_ASSIGN_OR_RETURN(const Operand output, Defined(index));
      if (output.value == nullptr) return Unsupported("variable tensors are not supported");
      outputs.push_back(output.value);
    }
    return outputs;
  }

 private:
  using Operand = TfliteNode::Operand;

  absl::StatusOr<Operand> Declared(int64_t index) {
    NNMUX_ASSIGN_OR_RETURN(const tflite::Tensor* tensor, At(subgraph_.tensors(), index, "tensor"));
    NNMUX_ASSIGN_OR_RETURN(TfliteTensor declaration, file_.Describe(*tensor));
    return Operand{std::move(declaration), true};
  }

  absl::StatusOr<Operand> Defined(int64_t index) {
    NNMUX_ASSIGN_OR_RETURN(Operand operand, Declared(index));
    const tflite::Tensor& tensor = *subgraph_.tensors()->Get(index);
    if (tensor.is_variable()) return operand;
    if (!values_.contains(index)) {
      NNMUX_ASSIGN_OR_RETURN(std::optional<Tensor> constant, file_.Constant(tensor));
      if (!constant) {
        return Invalid("tensor ", Quoted(operand.name),
                       " has no data, and no earlier operator computes it");
      }
      values_[index] = builder_.graph().AddConstant(*std::move(constant), operand.name);
    }
    operand.value = values_[index];
    return operand;
  }

  absl::Status Define(int64_t index, const Operand& declared, Value* value) {
    if (value->type != declared.type) {
      return Invalid("tensor ", Quoted(declared.name), " is declared as ", Name(declared.type),
                     " but computed as ", Name(value->type));
    }
    if (!values_.emplace(index, value).second) {
      return Invalid("tensor ", Quoted(declared.name), " is defined twice");
    }
    if (value->name.empty()) value->name = declared.name;
    return absl::OkStatus();
  }

  // Operators have no names of their own.
  std::string NameOf(const tflite::Operator& op, int64_t index) const {
    const auto output =
        At(subgraph_.tensors(), Count(op.outputs()) > 0 ? op.outputs()->Get(0) : -1, "tensor");
    const std::string name = output.ok() ? flatbuffers::GetString((*output)->name()) : "";
    return name.empty() ? Cat("#", index) : name;
  }

  absl::Status AddOperator(const tflite::Operator& op, int64_t index) {
    const std::string name = NameOf(op, index);
    const auto code = At(file_.root().operator_codes(), op.opcode_index(), "operator code");
    const std::string label = NodeLabel(name, code.ok() ? OperatorName(**code) : "?");
    builder_.set_name(name);
    const absl::Status status = code.ok() ? Lower(op, **code, label) : code.status();
    NNMUX_RETURN_IF_ERROR(builder_.status());  // Labelled already.
    return WithContext(status, label);
  }

  absl::Status Lower(const tflite::Operator& op, const tflite::OperatorCode& code,
                     const std::string& label) {
    NNMUX_ASSIGN_OR_RETURN(const TfliteLowering lowering, FindLowering(code));
    // Every node that an operand becomes carries the operator's name.
    const size_t name_bytes = NameOf(op, 0).size();
    NNMUX_RETURN_IF_ERROR(file_.budget().Charge((ImportBudget::kValueBytes + 2 * name_bytes) *
                                                (Count(op.inputs()) + Count(op.outputs()))));
    std::vector<Operand> inputs;
    for (const int64_t index : ToInts(op.inputs())) {
      NNMUX_ASSIGN_OR_RETURN(inputs.emplace_back(), index == -1 ? Operand{} : Defined(index));
    }
    std::vector<Operand> outputs;
    for (const int64_t index : ToInts(op.outputs())) {
      NNMUX_ASSIGN_OR_RETURN(outputs.emplace_back(), Declared(index));
    }
    TfliteNode node(file_, op, label, builder_, std::move(inputs), std::move(outputs));
    const Values results = lowering.lower(node, lowering.op);
    if (results.size() != node.output_count()) {
      return Invalid("has ", node.output_count(), " outputs, expected ", results.size());
    }
    for (size_t index = 0; index < results.size() && node.ok(); ++index) {
      NNMUX_RETURN_IF_ERROR(Define(op.outputs()->Get(index), node.output(index), results[index]));
    }
    return absl::OkStatus();
  }

  TfliteFile& file_;
  const tflite::Subgraph& subgraph_;
  Builder& builder_;
  std::map<int64_t, Value*> values_;  // By the tensor's index.
};

}  // namespace

absl::StatusOr<Values> AddTfliteSubgraph(TfliteFile& file, int64_t index, Builder& builder,
                                         const Values& inputs) {
  NNMUX_ASSIGN_OR_RETURN(const tflite::Subgraph* subgraph,
                         At(file.root().subgraphs(), index, "subgraph"));
  std::vector<int64_t>& open = file.open_subgraphs();
  if (std::find(open.begin(), open.end(), index) != open.end()) {
    return Invalid("subgraph ", index, " runs itself");
  }
  if (open.size() > kMostDepth) return OverLimit("subgraphs nest more than ", kMostDepth, " deep");
  open.push_back(index);
  absl::StatusOr<Values> outputs = SubgraphImporter(file, *subgraph, builder).Import(inputs);
  open.pop_back();
  if (outputs.ok() || index == 0) return outputs;
  return WithContext(outputs.status(), Cat("subgraph ", index));
}

}  // namespace nnmux
