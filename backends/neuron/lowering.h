// What the files that turn nodes into Neuron's operations share.
#pragma once

#include <array>
#include <span>
#include <unordered_set>

#include "absl/functional/function_ref.h"
#include "backends/neuron/program.h"
#include "graph/operator.h"

namespace nnmux::neuron {

// Each value has one operand with its bytes, in whichever shape and format its maker chose. So a
// node that only reshapes costs nothing, and tensors of more than four axes can pass through.
class Lowering : public ProgramBuilder {
 public:
  // All of `graph`'s shapes are known.
  explicit Lowering(const Graph& graph);

  // In any shape, and in the format that it was made in.
  Id Any(const Value* value);
  // In its own shape or `shape`, and in `format` if there is one.
  Id Get(const Value* value, std::optional<Shape> shape = std::nullopt,
         std::optional<Format> format = std::nullopt);
  // Returns OK, for a lowering to end with.
  absl::Status Set(const Value* value, Id operand);
  std::optional<Id> Find(const Value* value) const { return operands_[value->id]; }

  // The format in which a later node reads the value, or what is moved from it.
  std::optional<Format> Wanted(const Value* value) const { return wanted_[value->id]; }

  // If a float node's only user is an activation that Neuron can fuse, this gives its code, and
  // that user then adds nothing.
  Fuse TakeActivation(const Node& node);
  bool WasTaken(const Node& activation) const { return taken_.contains(&activation); }

  // The values that have an operand and no maker, in the order of the program's inputs.
  const std::vector<const Value*>& inputs() const { return inputs_; }

 private:
  Id Source(const Value* value, const Shape& shape, std::optional<Format> format);

  std::vector<std::optional<Id>> operands_;
  std::vector<std::optional<Format>> wanted_;
  std::unordered_set<const Node*> taken_;
  std::vector<const Value*> inputs_;
};

// The element types that a node may read and make.
enum class Data { kFloats, kFloatsOrLevels };

struct NodeLowering {
  std::string_view op;
  // Null for an operator that a rewrite replaces first.
  absl::Status (*lower)(Lowering& lowering, const Node& node);
  Data data = Data::kFloats;
  // Besides the operator's control inputs.
  InputSet constant_inputs;
};

std::span<const NodeLowering> LayerLowerings();
std::span<const NodeLowering> MathLowerings();
std::span<const NodeLowering> MovementLowerings();
std::span<const NodeLowering> QuantizedLowerings();

// `shape` if Neuron has so many axes, and otherwise its elements in a row.
Shape FitOrFlatten(const Shape& shape);

// `shape` and `axis` if Neuron has so many axes, and otherwise [outer, extent, inner] and 1.
std::pair<Shape, int> FitAround(const Shape& shape, int axis);

// The shapes in which two operands broadcast to the third, which has the elements of `output`.
std::array<Shape, 3> FitBroadcast(const Shape& left, const Shape& right, const Shape& output);

// The code that clamps real numbers to exactly [least, most].
std::optional<Fuse> FuseFor(float least, float most);

// Calls `build` with a code that clamps as `form` says, or else clamps what it returns.
Id WithLimits(Lowering& lowering, const QuantizedForm& form, absl::FunctionRef<Id(Fuse)> build);

}  // namespace nnmux::neuron
