#include "graph/import/tflite_variables.h"

#include "graph/import/constants.h"

namespace nnmux {

bool TfliteVariables::HasValue(const TfliteVariable& variable) const {
  const auto found = entries_.find(variable);
  return found != entries_.end() &&
         (found->second.initial != nullptr || found->second.current != nullptr);
}

absl::Status TfliteVariables::Initialise(const TfliteVariable& variable, Value* value) {
  Entry& entry = entries_[variable];
  if (entry.current != nullptr) {
    return Unsupported("variable ", Quoted(variable.name), " is used before it is initialised");
  }
  entry.initial = value;
  return absl::OkStatus();
}

absl::StatusOr<Value*> TfliteVariables::Read(const TfliteVariable& variable) {
  Entry& entry = entries_[variable];
  if (entry.current != nullptr && !initialising_) return entry.current;
  if (entry.initial == nullptr) {
    return Invalid("variable ", Quoted(variable.name), " is read before it has a value");
  }
  if (initialising_) return entry.initial;
  NNMUX_ASSIGN_OR_RETURN(entry.current,
                         entry.written ? AddState(variable.name, entry) : entry.initial);
  return entry.current;
}

absl::Status TfliteVariables::Write(const TfliteVariable& variable, Value* value) {
  if (initialising_) return Initialise(variable, value);
  entries_[variable].current = value;
  return absl::OkStatus();
}

absl::StatusOr<Value*> TfliteVariables::AddState(std::string_view name, Entry& entry) {
  Value* initial = entry.initial;
  if (!initial->shape) {
    return Unsupported("the initial value of variable ", Quoted(name), " has no fixed shape");
  }
  NNMUX_ASSIGN_OR_RETURN(
      Tensor start, initial->constant ? *initial->constant
                                      : AllocateConstant(initial->type, *initial->shape, budget_));
  // Many variables can start from one constant, and each stream has a copy of each.
  NNMUX_RETURN_IF_ERROR(budget_.Charge(start.byte_size()));
  model_.states.push_back({std::string(name), std::move(start)});
  states_.push_back(&entry);
  Value* kept = model_.graph.AddInput(std::string(name), initial->type, initial->shape);
  if (initial->constant) return kept;

  // Importers have no kernels, so it is the first run that computes this initial value.
  if (had_run_ == nullptr) {
    has_run_.initial = builder_.Scalar(ElementType::kBool, 0);
    has_run_.current = builder_.Scalar(ElementType::kBool, 1);
    NNMUX_ASSIGN_OR_RETURN(had_run_, AddState("initialised", has_run_));
  }
  return builder_.Op("Where", {had_run_, kept, initial});
}

absl::Status TfliteVariables::AddOutputs() {
  for (size_t index = 0; index < states_.size(); ++index) {
    const auto& [name, initial] = model_.states[index];
    Value* last = states_[index]->current;
    const Shape shape = last->shape.value_or(initial.shape());
    if (last->type != initial.type() || shape != initial.shape()) {
      return Unsupported("variable ", Quoted(name), " starts as ", Name(initial.type()),
                         ToString(initial.shape()), " and becomes ", Name(last->type),
                         ToString(shape), ", expected it to keep its type and shape");
    }
    model_.graph.AddOutput(last);
  }
  return absl::OkStatus();
}

}  // namespace nnmux
