// What a TFLite model keeps between runs: variable tensors and resource variables. Each that a run
// can read before it writes it becomes one of Model::states.
#pragma once

#include <compare>
#include <map>
#include <string_view>

#include "graph/builder.h"
#include "graph/import/budget.h"
#include "graph/model.h"

namespace nnmux {

struct TfliteVariable {
  auto operator<=>(const TfliteVariable&) const = default;

  // A variable tensor's index in the main subgraph; -1 for a resource variable.
  int64_t tensor = -1;
  // Both point into the file.
  std::string_view container;
  std::string_view name;
};

// Follows each variable's value through the operators of the main subgraph.
class TfliteVariables {
 public:
  // `builder` adds to the graph of `model`, which has all its declared inputs.
  TfliteVariables(Model& model, Builder& builder, ImportBudget& budget)
      : model_(model), builder_(builder), budget_(budget) {}

  // Says, ahead of any Read(), that a run writes it. The others are constants, as weights must be.
  void ExpectWrites(const TfliteVariable& variable) { entries_[variable].written = true; }
  bool HasValue(const TfliteVariable& variable) const;

  // While this is on, writes set the value that the first run finds, and reads see only those.
  void set_initialising(bool initialising) { initialising_ = initialising; }
  bool initialising() const { return initialising_; }

  absl::Status Initialise(const TfliteVariable& variable, Value* value);
  absl::StatusOr<Value*> Read(const TfliteVariable& variable);
  absl::Status Write(const TfliteVariable& variable, Value* value);

  // Adds the states' outputs, after the declared ones.
  absl::Status AddOutputs();

 private:
  struct Entry {
    bool written = false;
    Value* initial = nullptr;
    Value* current = nullptr;
  };

  absl::StatusOr<Value*> AddState(std::string_view name, Entry& entry);

  Model& model_;
  Builder& builder_;
  ImportBudget& budget_;
  bool initialising_ = false;
  std::map<TfliteVariable, Entry> entries_;
  std::vector<const Entry*> states_;  // In the order of Model::states.
  Entry has_run_;                     // A state of our own, for initial values that are computed.
  Value* had_run_ = nullptr;
};

}  // namespace nnmux
