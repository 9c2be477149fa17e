// Walks a TFLite subgraph's operators, which are stored in the order in which they run.
#include <algorithm>

#include "graph/import/node_names.h"
#include "graph/import/tflite_node.h"

namespace nnmux {
namespace {

// Bounds the stack.
constexpr size_t kMostDepth = 16;

tflite::Builtin BuiltinOf(const tflite::OperatorCode& code) {
  return std::max(code.code(), static_cast<tflite::Builtin>(code.small_code()));
}

bool IsResourceOperator(tflite::Builtin code) {
  using enum tflite::Builtin;
  return code == VAR_HANDLE || code == READ_VARIABLE || code == ASSIGN_VARIABLE ||
         code == CALL_ONCE;
}

// -1 if there is none.
int64_t First(const flatbuffers::Vector<int32_t>* indices) {
  return Count(indices) > 0 ? indices->Get(0) : -1;
}

std::string_view View(const flatbuffers::String* text) {
  return text != nullptr ? std::string_view(text->c_str(), text->size()) : "";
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
  return Unsupported("custom operators are not supported without a plugin that has them");
}

class SubgraphImporter {
 public:
  SubgraphImporter(TfliteFile& file, const tflite::Subgraph& subgraph, Builder& builder,
                   TfliteVariables* variables)
      : file_(file), subgraph_(subgraph), builder_(builder), variables_(variables) {}

  absl::StatusOr<Values> Import(const Values& inputs) {
    const Ints indices = ToInts(subgraph_.inputs());
    if (indices.size() != inputs.size()) {
      return Invalid("has ", indices.size(), " inputs, expected ", inputs.size());
    }
    NNMUX_RETURN_IF_ERROR(FindResources());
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
    if (operand.variable) {
      NNMUX_ASSIGN_OR_RETURN(operand.value, ReadVariableTensor(index));
      return operand;
    }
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
    if (declared.variable) {
      NNMUX_ASSIGN_OR_RETURN(const TfliteVariable variable, VariableTensor(index));
      return variables_->Write(variable, value);
    }
    if (!values_.emplace(index, value).second) {
      return Invalid("tensor ", Quoted(declared.name), " is defined twice");
    }
    if (value->name.empty()) value->name = declared.name;
    return absl::OkStatus();
  }

  // `index` must exist.
  absl::StatusOr<TfliteVariable> VariableTensor(int64_t index) const {
    const std::string_view name = View(subgraph_.tensors()->Get(index)->name());
    if (variables_ != nullptr && !variables_->initialising())
      return TfliteVariable{index, {}, name};
    return Unsupported("tensor ", Quoted(name),
                       ": only the main subgraph may have variable tensors");
  }

  absl::StatusOr<Value*> ReadVariableTensor(int64_t index) {
    NNMUX_ASSIGN_OR_RETURN(const TfliteVariable variable, VariableTensor(index));
    if (!variables_->HasValue(variable)) {
      NNMUX_ASSIGN_OR_RETURN(std::optional<Tensor> initial,
                             file_.Constant(*subgraph_.tensors()->Get(index)));
      variables_->ExpectWrites(variable);
      NNMUX_RETURN_IF_ERROR(
          variables_->Initialise(variable, builder_.Constant(*std::move(initial))));
    }
    return variables_->Read(variable);
  }

  // Notes the variable that each handle stands for, and which of them a run writes.
  absl::Status FindResources() {
    for (int64_t index = 0; variables_ != nullptr && index < Count(subgraph_.operators());
         ++index) {
      const tflite::Operator& op = *subgraph_.operators()->Get(index);
      const auto code = At(file_.root().operator_codes(), op.opcode_index(), "operator code");
      if (!code.ok()) continue;
      const tflite::VarHandleOptions* handle = op.options_as_VarHandleOptions();
      if (BuiltinOf(**code) == tflite::Builtin::VAR_HANDLE && handle != nullptr) {
        resources_[First(op.outputs())] = {-1, View(handle->container()),
                                           View(handle->shared_name())};
      } else if (BuiltinOf(**code) == tflite::Builtin::ASSIGN_VARIABLE &&
                 resources_.contains(First(op.inputs())) && !variables_->initialising()) {
        NNMUX_ASSIGN_OR_RETURN(const TfliteVariable variable, Resource(op));
        variables_->ExpectWrites(variable);
      }
    }
    return absl::OkStatus();
  }

  // The variable whose handle is the operator's first input.
  absl::StatusOr<TfliteVariable> Resource(const tflite::Operator& op) {
    const auto found = resources_.find(First(op.inputs()));
    if (found == resources_.end()) return Invalid("input 0 is not the output of a VAR_HANDLE");
    const TfliteVariable& variable = found->second;
    NNMUX_RETURN_IF_ERROR(
        file_.budget().Charge(8 * (variable.container.size() + variable.name.size())));
    return variable;
  }

  absl::Status CallOnce(const tflite::Operator& op) {
    const tflite::CallOnceOptions* options = op.options_as_CallOnceOptions();
    if (options == nullptr) return Invalid("names no subgraph");
    if (variables_->initialising()) return Unsupported("an initialiser may not call another");
    variables_->set_initialising(true);
    const auto outputs =
        AddTfliteSubgraph(file_, options->init_subgraph(), builder_, {}, variables_);
    variables_->set_initialising(false);
    return outputs.status();
  }

  // Handles are not tensors, so these operators have no TfliteLowering.
  absl::Status LowerResourceOperator(const tflite::Operator& op, tflite::Builtin code) {
    if (variables_ == nullptr)
      return Unsupported("variables in a branch or a loop are not supported");
    NNMUX_RETURN_IF_ERROR(file_.budget().Charge(ImportBudget::kNodeBytes + NameOf(op, 0).size()));
    if (code == tflite::Builtin::VAR_HANDLE) return absl::OkStatus();
    if (code == tflite::Builtin::CALL_ONCE) return CallOnce(op);
    NNMUX_ASSIGN_OR_RETURN(const TfliteVariable variable, Resource(op));
    if (code == tflite::Builtin::ASSIGN_VARIABLE) {
      if (Count(op.inputs()) != 2)
        return Invalid("has ", Count(op.inputs()), " inputs, expected 2");
      NNMUX_ASSIGN_OR_RETURN(const Operand input, Defined(op.inputs()->Get(1)));
      return variables_->Write(variable, input.value);
    }
    NNMUX_ASSIGN_OR_RETURN(const Operand output, Declared(First(op.outputs())));
    NNMUX_ASSIGN_OR_RETURN(Value * value, variables_->Read(variable));
    return Define(First(op.outputs()), output, value);
  }

  // Operators have no names of their own.
  std::string NameOf(const tflite::Operator& op, int64_t index) const {
    const auto output = At(subgraph_.tensors(), First(op.outputs()), "tensor");
    const std::string name = output.ok() ? flatbuffers::GetString((*output)->name()) : "";
    return name.empty() ? Cat("#", index) : name;
  }

  absl::Status AddOperator(const tflite::Operator& op, int64_t index) {
    const std::string name = node_names_.Unique(NameOf(op, index));
    const auto code = At(file_.root().operator_codes(), op.opcode_index(), "operator code");
    const std::string label = NodeLabel(name, code.ok() ? OperatorName(**code) : "?");
    builder_.set_name(name);
    const absl::Status status = code.ok() ? Lower(op, **code, name, label) : code.status();
    NNMUX_RETURN_IF_ERROR(builder_.status());  // Labelled already.
    return WithContext(status, label);
  }

  absl::StatusOr<std::optional<PluginOffer>> FindPlugin(const std::string& name,
                                                        const tflite::OperatorCode& code) const {
    if (BuiltinOf(code) != tflite::Builtin::CUSTOM || file_.plugins == nullptr) return std::nullopt;
    auto offer = file_.plugins->Find({name, std::nullopt, View(code.custom_code())});
    if (offer.ok() && *offer && &builder_ != file_.main_builder) return RefuseInSubgraph(**offer);
    return offer;
  }

  absl::Status Lower(const tflite::Operator& op, const tflite::OperatorCode& code,
                     const std::string& name, const std::string& label) {
    if (IsResourceOperator(BuiltinOf(code))) return LowerResourceOperator(op, BuiltinOf(code));
    NNMUX_ASSIGN_OR_RETURN(const std::optional<PluginOffer> offer, FindPlugin(name, code));
    const absl::StatusOr<TfliteLowering> lowering = FindLowering(code);
    if (!offer) NNMUX_RETURN_IF_ERROR(lowering.status());
    // Every node that an operand becomes carries the operator's name.
    NNMUX_RETURN_IF_ERROR(file_.budget().Charge((ImportBudget::kValueBytes + 2 * name.size()) *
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
    const Values results = offer ? node.AddPlugin(*offer) : lowering->lower(node, lowering->op);
    if (results.size() != node.output_count()) {
      return Invalid("has ", node.output_count(), " outputs, expected ", results.size());
    }
    for (size_t index = 0; index < node.input_count() && node.ok(); ++index) {
      if (!node.Has(index) || !node.input(index).updated) continue;
      NNMUX_RETURN_IF_ERROR(Define(op.inputs()->Get(index), node.input(index), node.Stored(index)));
    }
    for (size_t index = 0; index < results.size() && node.ok(); ++index) {
      NNMUX_RETURN_IF_ERROR(Define(op.outputs()->Get(index), node.output(index), results[index]));
    }
    return absl::OkStatus();
  }

  TfliteFile& file_;
  const tflite::Subgraph& subgraph_;
  Builder& builder_;
  TfliteVariables* const variables_;
  NodeNames node_names_;
  // Both by the tensor's index.
  std::map<int64_t, Value*> values_;
  std::map<int64_t, TfliteVariable> resources_;
};

}  // namespace

absl::StatusOr<Values> AddTfliteSubgraph(TfliteFile& file, int64_t index, Builder& builder,
                                         const Values& inputs, TfliteVariables* variables) {
  NNMUX_ASSIGN_OR_RETURN(const tflite::Subgraph* subgraph,
                         At(file.root().subgraphs(), index, "subgraph"));
  std::vector<int64_t>& open = file.open_subgraphs();
  if (std::find(open.begin(), open.end(), index) != open.end()) {
    return Invalid("subgraph ", index, " runs itself");
  }
  if (open.size() > kMostDepth) return OverLimit("subgraphs nest more than ", kMostDepth, " deep");
  open.push_back(index);
  absl::StatusOr<Values> outputs =
      SubgraphImporter(file, *subgraph, builder, variables).Import(inputs);
  open.pop_back();
  if (outputs.ok() || index == 0) return outputs;
  return WithContext(outputs.status(), Cat("subgraph ", index));
}

}  // namespace nnmux
