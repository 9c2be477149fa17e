#include "graph/import/onnx_scope.h"

#include <algorithm>
#include <climits>

#include "graph/operator.h"

namespace nnmux {
namespace {

// Exporters nest a function for each level of modules, so a dozen or so. This bounds the stack.
constexpr int kMostDepth = 48;

std::string_view Domain(std::string_view domain) { return domain == "ai.onnx" ? "" : domain; }

std::string OperatorName(const onnx::Node& node) {
  return Domain(node.domain()).empty() ? node.op_type() : Cat(node.domain(), "::", node.op_type());
}

// These are part of the graph's form, and no plugin can take their place.
bool IsStructural(std::string_view op) {
  return op == "Constant" || op == "If" || op == "Loop" || op == "Scan";
}

// Optional outputs that are left out at the end do not count.
size_t OutputCount(const onnx::Node& node, const Operator* op) {
  int count = node.output_size();
  if (op != nullptr && op->outputs.most == Operator::Arity::kMany) return count;
  const int least = op != nullptr ? op->outputs.least : 1;
  while (count > least && node.output(count - 1).empty()) --count;
  return count;
}

size_t RecordBytes(const onnx::Node& node, const std::string& name) {
  size_t bytes = ImportBudget::kNodeBytes + name.size() + node.op_type().size() +
                 node.domain().size() + node.overload().size();
  for (const std::string& input : node.input()) bytes += sizeof(std::string) + input.size();
  for (const onnx::Attribute& attribute : node.attribute()) {
    bytes += sizeof(Attribute) + attribute.name().size() + attribute.ref_attr_name().size();
  }
  return bytes + node.output_size() * ImportBudget::kValueBytes;
}

ElementType LikelyOutputType(const Values& inputs) {
  for (const Value* input : inputs) {
    if (input != nullptr && IsFloat(input->type)) return input->type;
  }
  return !inputs.empty() && inputs[0] != nullptr ? inputs[0]->type : ElementType::kFloat32;
}

}  // namespace

absl::Status ReadOpsets(const google::protobuf::RepeatedPtrField<onnx::Opset>& imports,
                        Opsets& opsets) {
  for (const onnx::Opset& opset : imports) {
    const std::string_view domain = Domain(opset.domain());
    if (domain.empty() && (opset.version() < 1 || opset.version() > kNewestOpset)) {
      return Unsupported("opset ", opset.version(), " is not supported, expected 1 to ",
                         kNewestOpset, "; export the model with one of those");
    }
    opsets[domain] = static_cast<int>(std::clamp<int64_t>(opset.version(), 0, INT_MAX));
  }
  return absl::OkStatus();
}

OnnxFunctionKey FunctionKey(const onnx::Function& function) {
  return {Domain(function.domain()), function.name(), function.overload()};
}

absl::Status OnnxScope::Define(std::string_view name, Value* value) {
  NNMUX_RETURN_IF_ERROR(shared_.budget.Charge(ImportBudget::kValueBytes + name.size()));
  if (!values_.emplace(name, value).second) return Invalid(Quoted(name), " is defined twice");
  if (value != nullptr && value->name.empty()) value->name = name;
  return absl::OkStatus();
}

bool OnnxScope::HasConstant(std::string_view name) const {
  const auto found = values_.find(name);
  return found != values_.end() && found->second != nullptr && found->second->constant;
}

absl::Status OnnxScope::Declare(const Declarations& declarations) {
  for (const onnx::ValueInfo& info : declarations) {
    NNMUX_RETURN_IF_ERROR(shared_.budget.Charge(sizeof info + info.name().size()));
    if (info.has_type()) declared_[info.name()] = &info;
  }
  return absl::OkStatus();
}

absl::StatusOr<Value*> OnnxScope::Find(std::string_view name) const {
  if (name.empty()) return nullptr;
  const auto found = values_.find(name);
  if (found == values_.end()) return Invalid(Quoted(name), " is not defined");
  return found->second;
}

absl::Status OnnxScope::AddInitializers(const onnx::Graph& graph) {
  for (const onnx::Tensor& message : graph.initializer()) {
    NNMUX_ASSIGN_OR_RETURN(Tensor tensor, shared_.tensors.Read(message));
    NNMUX_RETURN_IF_ERROR(Define(message.name(), builder_.Constant(std::move(tensor))));
  }
  for (const onnx::SparseTensor& message : graph.sparse_initializer()) {
    NNMUX_ASSIGN_OR_RETURN(Tensor tensor, shared_.tensors.Read(message));
    NNMUX_RETURN_IF_ERROR(Define(message.values().name(), builder_.Constant(std::move(tensor))));
  }
  return absl::OkStatus();
}

absl::StatusOr<Values> OnnxScope::AddBody(const onnx::Graph& graph) {
  NNMUX_RETURN_IF_ERROR(Declare(graph.input()));
  NNMUX_RETURN_IF_ERROR(Declare(graph.value_info()));
  NNMUX_RETURN_IF_ERROR(Declare(graph.output()));
  NNMUX_RETURN_IF_ERROR(AddNodes(graph.node()));
  Values outputs;
  for (const onnx::ValueInfo& output : graph.output()) {
    outputs.push_back(Find(output.name()).value_or(nullptr));
    if (outputs.back() == nullptr) {
      return Invalid("output ", Quoted(output.name()), " is not defined");
    }
    NNMUX_RETURN_IF_ERROR(CheckTyped(outputs.back()));
  }
  return outputs;
}

absl::Status OnnxScope::CheckTyped(const Value* value) {
  if (value == nullptr || value->type != ElementType::kUndefined) return absl::OkStatus();
  return Unsupported(value->producer->Label(), ": this operator is not supported");
}

absl::Status OnnxScope::AddNodes(const OnnxNodes& nodes) {
  if (depth_ > kMostDepth) {
    return OverLimit("functions and subgraphs nest more than ", kMostDepth, " deep");
  }
  NNMUX_ASSIGN_OR_RETURN(const std::vector<int> order, ImportOrder(nodes));
  for (const int index : order) NNMUX_RETURN_IF_ERROR(AddNode(nodes[index], index));
  return absl::OkStatus();
}

absl::Status OnnxScope::AddNode(const onnx::Node& node, int index) {
  const std::string name = shared_.node_names.Unique(frame_.name_prefix + NameOf(node, index));
  const std::string op = OperatorName(node);
  const auto labelled = [&](const absl::Status& status) {
    return status.ok() ? status : WithContext(status, NodeLabel(name, op));
  };
  NNMUX_RETURN_IF_ERROR(shared_.budget.Charge(RecordBytes(node, name)));
  Values inputs;
  for (const std::string& input : node.input()) {
    const absl::StatusOr<Value*> value = Find(input);
    NNMUX_RETURN_IF_ERROR(labelled(value.status()));
    NNMUX_RETURN_IF_ERROR(CheckTyped(*value));
    inputs.push_back(*value);
  }

  builder_.set_name(name);
  const absl::StatusOr<Values> results = Convert(node, {.op = op, .name = name}, std::move(inputs));
  NNMUX_RETURN_IF_ERROR(builder_.status());  // Labelled by the builder.
  NNMUX_RETURN_IF_ERROR(labelled(results.status()));
  for (int output = 0; output < node.output_size(); ++output) {
    if (node.output(output).empty()) continue;
    if (output >= std::ssize(*results)) {
      return labelled(Invalid("has ", node.output_size(), " outputs, expected ", results->size()));
    }
    NNMUX_RETURN_IF_ERROR(labelled(Define(node.output(output), (*results)[output])));
  }
  return absl::OkStatus();
}

absl::StatusOr<Values> OnnxScope::Convert(const onnx::Node& node, NodeSpec spec, Values inputs) {
  const std::string_view domain = Domain(node.domain());
  if (domain == "nnmux") return Invalid("the domain 'nnmux' is reserved");
  if (node.op_type().empty() || node.op_type().find("::") != std::string::npos) {
    return Invalid("op_type is ", Quoted(node.op_type()), ", expected a name without '::'");
  }
  const Operator* op = FindOperator(spec.op);
  const auto function = shared_.functions.find({domain, node.op_type(), node.overload()});
  if (shared_.plugins != nullptr && !IsStructural(spec.op)) {
    const bool is_defined = op != nullptr || function != shared_.functions.end();
    NNMUX_ASSIGN_OR_RETURN(const std::optional<PluginOffer> offer,
                           shared_.plugins->Find({spec.name, domain, node.op_type(), is_defined}));
    if (offer) {
      NNMUX_ASSIGN_OR_RETURN(spec.version, OpsetVersion(domain));
      return AddPlugin(*offer, node, {std::move(spec), std::move(inputs)}, OutputCount(node, op));
    }
  }
  if (function != shared_.functions.end() && (op == nullptr || !domain.empty())) {
    return Call(*function->second, node, spec.name, inputs);
  }

  NNMUX_ASSIGN_OR_RETURN(spec.version, OpsetVersion(domain));
  NNMUX_ASSIGN_OR_RETURN(spec.attributes, ReadAttributes(node));
  if (spec.op == "Gemm" && spec.version >= 29) spec.attributes.Set("any_rank", 1);
  if (spec.op == "Constant") return AddConstant(spec.attributes);
  if (spec.op == "If") return AddIf(node, std::move(spec), std::move(inputs));
  if (spec.op == "Loop") return AddLoop(node, std::move(spec), std::move(inputs));
  if (spec.op == "Scan") return AddScan(node, spec, std::move(inputs));
  if (std::any_of(node.attribute().begin(), node.attribute().end(),
                  [](const onnx::Attribute& attribute) { return attribute.has_g(); })) {
    return Unsupported("subgraphs are supported only in If, Loop and Scan");
  }
  const ElementType guess =
      shared_.guesses_types ? LikelyOutputType(inputs) : ElementType::kUndefined;
  const Values results = builder_.Add(std::move(spec), std::move(inputs), OutputCount(node, op));
  if (op != nullptr) return results;
  for (Value* result : results) result->type = guess;
  SetDeclaredTypes(node, results);
  return results;
}

absl::StatusOr<int> OnnxScope::OpsetVersion(std::string_view domain) const {
  for (const Opsets* opsets : {&frame_.opsets, &std::as_const(shared_.opsets)}) {
    if (const auto found = opsets->find(domain); found != opsets->end()) return found->second;
  }
  return Unsupported("opset_import has no version of the domain ",
                     Quoted(domain.empty() ? "ai.onnx" : domain));
}

void OnnxScope::SetDeclaredTypes(const onnx::Node& node, const Values& results) const {
  for (int index = 0; index < std::ssize(results); ++index) {
    const auto declared = declared_.find(node.output(index));
    if (declared == declared_.end()) continue;
    const ElementType type =
        DeclaredType(declared->second->type()).value_or(ElementType::kUndefined);
    results[index]->type = SizeOf(type) != 0 ? type : ElementType::kUndefined;
  }
}

absl::StatusOr<Values> OnnxScope::Call(const onnx::Function& function, const onnx::Node& node,
                                       const std::string& name, const Values& inputs) {
  for (const OnnxFrame* frame = &frame_; frame != nullptr; frame = frame->caller) {
    if (frame->function == &function) return Invalid("the function calls itself");
  }
  if (std::ssize(inputs) > function.input_size()) {
    return Invalid("has ", inputs.size(), " inputs, expected at most ", function.input_size());
  }
  NNMUX_RETURN_IF_ERROR(shared_.budget.Charge(
      ImportBudget::kValueBytes *
      (function.opset_import_size() + function.attribute_proto_size() + function.output_size())));
  OnnxFrame frame{&function, &frame_, name + "/"};
  NNMUX_RETURN_IF_ERROR(ReadOpsets(function.opset_import(), frame.opsets));
  for (const onnx::Attribute& fallback : function.attribute_proto()) {
    frame.attributes[fallback.name()] = &fallback;
  }
  for (const onnx::Attribute& attribute : node.attribute()) {
    if (const onnx::Attribute* given = Resolve(attribute))
      frame.attributes[attribute.name()] = given;
  }

  OnnxScope body(shared_, frame, builder_, depth_ + 1);
  for (int index = 0; index < function.input_size(); ++index) {
    Value* input = index < std::ssize(inputs) ? inputs[index] : nullptr;
    NNMUX_RETURN_IF_ERROR(body.Define(function.input(index), input));
  }
  NNMUX_RETURN_IF_ERROR(body.Declare(function.value_info()));
  NNMUX_RETURN_IF_ERROR(body.AddNodes(function.node()));
  Values results;
  for (const std::string& output : function.output()) {
    NNMUX_ASSIGN_OR_RETURN(results.emplace_back(), body.Find(output));
  }
  return results;
}

}  // namespace nnmux
