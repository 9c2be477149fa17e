// Hands a program to the adapter.
#pragma once

#include "backends/neuron/cache_folder.h"
#include "backends/neuron/lower.h"

namespace nnmux::neuron {

// The nodes for which the accelerators decline an operation. An error is no answer at all.
absl::StatusOr<Refusals> AskDriver(const Driver& driver, const Program& program);

// A compiled program. Its executions must go first.
class Compilation {
 public:
  static absl::StatusOr<std::unique_ptr<Compilation>> Make(const Driver& driver, Program program);

  NeuronCompilation* get() const { return compilation_.get(); }
  const Program& program() const { return program_; }

  // A tensor is dense, and the hardware may touch some bytes after it.
  struct Port {
    size_t bytes;
    size_t padded_bytes;
  };
  // The inputs and then the outputs.
  const std::vector<Port>& ports() const { return ports_; }

 private:
  Compilation(const Driver& driver, Program program);

  absl::Status Finish(const Driver& driver);
  absl::Status MeasurePorts(const Api& api);

  // Each is released before those above it. The model borrows the program's constants.
  const Program program_;
  CacheFolder folder_;
  Owned<NeuronModel> model_;
  Owned<NeuronCompilation> compilation_;
  std::vector<Port> ports_;
};

}  // namespace nnmux::neuron
