// A graph written down together with what the scalar reference makes of it.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "graph/graph.h"
#include "tests/support/dice.h"

namespace nnmux::testing {

// The nodes stay as they were given, whereas a Graph lowers them on the way in.
class Recipe {
 public:
  // Names a tensor.
  enum class Id : size_t {};
  using Ids = std::vector<Id>;

  Id Input(Tensor tensor);
  Id Constant(Tensor tensor);
  // Adds a node and computes its outputs at once.
  Ids Add(const std::string& op, const Ids& inputs, const Attributes& attributes);
  Id Op(const std::string& op, const Ids& inputs, const Attributes& attributes = {}) {
    return Add(op, inputs, attributes)[0];
  }
  void Output(Id id) { outputs_.push_back(id); }
  // Makes outputs of all unused results and, in some graphs, of intermediates that a fusion would
  // swallow.
  void ChooseOutputs(Dice& dice);

  const Tensor& tensor(Id id) const { return entries_[static_cast<size_t>(id)].tensor; }
  size_t node_count() const { return nodes_.size(); }

  std::vector<Tensor> Inputs() const;
  std::vector<Tensor> ExpectedOutputs() const;
  absl::StatusOr<Graph> Build(bool with_input_shapes) const;
  std::string ToString() const;

 private:
  enum class Source { kInput, kConstant, kNode };
  struct Entry {
    Tensor tensor;
    Source source;
    bool used = false;
  };
  struct Call {
    NodeSpec spec;
    Ids inputs;
    Ids outputs;
  };

  Id Store(Tensor tensor, Source source);
  std::string Describe(const Ids& ids) const;

  std::vector<Entry> entries_;
  std::vector<Call> nodes_;
  Ids outputs_;
};

}  // namespace nnmux::testing
