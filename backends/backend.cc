#include "backends/backend.h"

#include "graph/opaque.h"

namespace nnmux {

absl::Status OutputDoesNotFit(size_t index, ElementType type, const Request::Output& output) {
  return absl::OutOfRangeError(Cat("output ", index, " is ", Name(type), ToString(output.shape),
                                   " and needs ", ByteSize(type, output.shape), " bytes, but has ",
                                   output.capacity));
}

absl::Status FitOutputs(Request& request, absl::FunctionRef<ElementType(size_t)> type_of) {
  for (size_t index = 0; index < request.outputs.size(); ++index) {
    const Request::Output& output = request.outputs[index];
    const size_t needed = ByteSize(type_of(index), output.shape);
    if (needed > output.capacity && !request.Grow(index, needed)) {
      return OutputDoesNotFit(index, type_of(index), output);
    }
  }
  return absl::OkStatus();
}

absl::StatusOr<Properties> Executable::Manage(const Properties& changes) const {
  if (changes.empty()) return Properties();
  return Unsupported("the model has no property ", Quoted(changes[0].first));
}

absl::StatusOr<OpaqueFacts> Backend::Describe(const Graph& /*opaque*/) const {
  return Unsupported("backend ", Quoted(name()), " has no model format of its own");
}

}  // namespace nnmux
