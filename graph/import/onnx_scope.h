// Imports the nodes of one ONNX graph, subgraph or function body.
#pragma once

#include <map>
#include <string_view>
#include <tuple>
#include <unordered_map>

#include "graph/builder.h"
#include "graph/import/node_names.h"
#include "graph/import/onnx_order.h"
#include "graph/import/onnx_tensor.h"
#include "graph/import/plugins.h"

namespace nnmux {

// Versions by domain, where the default domain is "".
using Opsets = std::map<std::string_view, int>;
absl::Status ReadOpsets(const google::protobuf::RepeatedPtrField<onnx::Opset>& imports,
                        Opsets& opsets);

// Domain, name and overload.
using OnnxFunctionKey = std::tuple<std::string_view, std::string_view, std::string_view>;
OnnxFunctionKey FunctionKey(const onnx::Function& function);

// What all the scopes of a model share. Names here and below point into the parsed file.
struct OnnxImport {
  ImportBudget& budget;
  OnnxTensorReader tensors;
  Opsets opsets;
  std::map<OnnxFunctionKey, const onnx::Function*> functions;
  NodeNames node_names;
  bool guesses_types = false;  // See ImportMode.
  PluginFinder* plugins = nullptr;
  const Builder* main_builder = nullptr;  // Each subgraph has another.
};

// A call of a model-local function, which the subgraphs in its body share. The main graph's is
// empty.
struct OnnxFrame {
  const onnx::Function* function = nullptr;
  const OnnxFrame* caller = nullptr;
  std::string name_prefix;
  Opsets opsets;  // These come before the model's.
  std::map<std::string_view, const onnx::Attribute*> attributes;
};

// The names of one body, and the values that they stand for.
class OnnxScope {
 public:
  OnnxScope(OnnxImport& shared, const OnnxFrame& frame, Builder& builder, int depth = 0)
      : shared_(shared), frame_(frame), builder_(builder), depth_(depth) {}

  // `value` is null for a function's input that the call leaves out.
  absl::Status Define(std::string_view name, Value* value);
  bool HasConstant(std::string_view name) const;
  absl::Status AddInitializers(const onnx::Graph& graph);
  // Adds the graph's nodes, and returns its outputs.
  absl::StatusOr<Values> AddBody(const onnx::Graph& graph);

 private:
  using Declarations = google::protobuf::RepeatedPtrField<onnx::ValueInfo>;
  // The outer values that a node's subgraphs use. Constants are copied in; `inputs` are passed.
  struct Captures {
    std::vector<std::pair<std::string_view, Value*>> all;
    Values inputs;
  };

  // onnx_scope.cc
  absl::Status Declare(const Declarations& declarations);
  absl::StatusOr<Value*> Find(std::string_view name) const;
  absl::Status AddNodes(const OnnxNodes& nodes);
  absl::Status AddNode(const onnx::Node& node, int index);
  absl::StatusOr<Values> Convert(const onnx::Node& node, NodeSpec spec, Values inputs);
  absl::StatusOr<int> OpsetVersion(std::string_view domain) const;
  // Gives an unknown operator's outputs the types that the model declares, if tensors can have
  // them.
  void SetDeclaredTypes(const onnx::Node& node, const Values& results) const;
  // An output left without a type cannot be used, and the error blames the unknown operator.
  static absl::Status CheckTyped(const Value* value);
  absl::StatusOr<Values> Call(const onnx::Function& function, const onnx::Node& node,
                              const std::string& name, const Values& inputs);

  // onnx_attributes.cc
  // What the attribute refers to, which may be nothing, or else the attribute itself.
  const onnx::Attribute* Resolve(const onnx::Attribute& attribute) const;
  // All but the subgraphs.
  absl::StatusOr<Attributes> ReadAttributes(const onnx::Node& node);
  absl::StatusOr<Values> AddConstant(const Attributes& attributes);

  // onnx_plugins.cc
  // An empty port if the model says nothing usable of the value.
  absl::StatusOr<Port> Declared(std::string_view name) const;
  absl::StatusOr<Values> AddPlugin(const PluginOffer& offer, const onnx::Node& node,
                                   PluginCall call, size_t output_count);

  // onnx_control.cc
  absl::StatusOr<Captures> Capture(const onnx::Node& node) const;
  // The subgraph's inputs are those that it declares, of `types`, and then the captured ones.
  absl::StatusOr<std::shared_ptr<const Graph>> ReadSubgraph(const onnx::Node& node,
                                                            std::string_view attribute,
                                                            const std::vector<ElementType>& types,
                                                            const Captures& captures);
  absl::StatusOr<Values> AddSubgraphBody(const onnx::Graph& graph,
                                         const std::vector<ElementType>& types,
                                         const Captures& captures);
  absl::StatusOr<Values> AddIf(const onnx::Node& node, NodeSpec spec, Values inputs);
  absl::StatusOr<Values> AddLoop(const onnx::Node& node, NodeSpec spec, Values inputs);
  absl::StatusOr<Values> AddScan(const onnx::Node& node, const NodeSpec& spec, Values inputs);

  OnnxImport& shared_;
  const OnnxFrame& frame_;
  Builder& builder_;
  int depth_;  // Of calls and subgraphs together.
  std::unordered_map<std::string_view, Value*> values_;
  std::unordered_map<std::string_view, const onnx::ValueInfo*> declared_;
};

}  // namespace nnmux
