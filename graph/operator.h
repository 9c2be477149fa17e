// Everything that the graph knows about an operator: its checks, older forms and shape rule.
#pragma once

#include <cstdint>
#include <initializer_list>
#include <string_view>
#include <vector>

#include "graph/graph.h"

namespace nnmux {

class Builder;

// A set of input positions. The last bit stands for every position from there on.
class InputSet {
 public:
  static constexpr InputSet All() {
    InputSet all;
    all.bits_ = ~uint64_t{0};
    return all;
  }
  constexpr InputSet() = default;
  constexpr InputSet(std::initializer_list<size_t> positions) {
    for (const size_t position : positions) Add(position);
  }
  constexpr void Add(size_t position) { bits_ |= Bit(position); }
  constexpr bool Has(size_t position) const { return (bits_ & Bit(position)) != 0; }

 private:
  static constexpr uint64_t Bit(size_t at) { return uint64_t{1} << (at < 63 ? at : 63); }
  uint64_t bits_ = 0;
};

// A node on its way into the graph. Its arity and attribute kinds have been checked.
struct Draft : NodeSpec {
  Value* input(size_t index) const { return index < inputs.size() ? inputs[index] : nullptr; }

  Values inputs;
  size_t output_count = 1;
  // Set by a lowering that builds the outputs from other operators, in place of this node. It
  // needs at least `output_count` values.
  Values results;
};

struct Operator {
  struct Arity {
    static constexpr int kMany = 1 << 20;
    // The first `least` inputs must be there; all must be if `most` is kMany.
    int least = 1;
    int most = least;
  };
  struct AttributeSpec {
    std::string_view name;
    AttributeKind kind;
    bool required = false;
  };

  std::string_view name;
  // The oldest opset whose meaning this definition, with `lower`, has. Older ones are refused.
  int since = 1;
  // Arity and attributes cover all the forms from `since` on. Any other attribute is refused.
  Arity inputs;
  Arity outputs;
  std::vector<AttributeSpec> attributes;

  // Inputs whose values the shape rule reads. They are constant by the time it or a kernel's Resize
  // runs: if they are computed or come from the client, the plan is split there and their values
  // become part of the key of the next plan.
  InputSet control_inputs;

  // Each output element depends only on the input elements at its place, after broadcasting, so
  // the operator works in any layout.
  bool elementwise = false;
  // The one output holds the bytes of input 0 under another shape.
  bool reshapes = false;
  // The output depends on the input's shape and not on its values.
  bool reads_only_shape = false;
  // Not folded when its inputs are constant, since rules want to see the narrow form
  // (DequantizeLinear). A later rule folds what is left.
  bool keeps_constants_narrow = false;

  // Optional. Brings an older form (`draft.version`) to the newest by editing the draft, or sets
  // `draft.results`. Input types are known; shapes may not be. Reports through Builder::Fail.
  void (*lower)(Builder& builder, Draft& draft) = nullptr;

  // Checks input types and attribute values, and sets each output's type. Null means that all
  // outputs have input 0's type.
  absl::Status (*infer_types)(Node& node) = nullptr;

  // Checks the shapes and sets each output's. Runs once all input shapes and control inputs are
  // known. Its results go through CheckShape(), and kernels rely on all that it has checked. Null
  // for an operator that is always lowered, or whose shapes only running it can tell (If, Loop).
  absl::Status (*infer_shapes)(Node& node) = nullptr;
};

// Null for an unknown name.
const Operator* FindOperator(std::string_view name);

// Every built-in operator.
const std::vector<Operator>& AllOperators();

// Rules that many operators share.
absl::Status ShapeOfFirstInput(Node& node);
absl::Status BroadcastOfInputs(Node& node);
// All inputs that are there must have one type, which the outputs get.
absl::Status SameTypes(Node& node);
// Input `index`, if it is there, must have one of `types`.
absl::Status ExpectType(const Node& node, size_t index, std::initializer_list<ElementType> types);

// Runs the node's shape rule if it can run and has not yet. Errors name the node.
absl::Status InferShapes(Node& node);

}  // namespace nnmux
