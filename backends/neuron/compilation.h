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

  // A tensor is always dense here, however the hardware pads it.
  struct Port {
    size_t bytes;
    size_t padded_bytes;  // How far the hardware may reach.
    // What the adapter is told. The padded size could also mean padded rows, so it is given only
    // where all the padding comes last. MediaTek's delegates always give `bytes`.
    size_t length;
  };
  // The inputs and then the outputs.
  const std::vector<Port>& ports() const { return ports_; }

 private:
  Compilation(const Driver& driver, Program program);

  absl::Status Finish(const Driver& driver);
  absl::Status MeasurePorts(const Api& api);
  absl::Status CheckLengths(const Api& api) const;

  // Each is released before those above it. The model borrows the program's constants.
  const Program program_;
  CacheFolder folder_;
  Owned<NeuronModel> model_;
  Owned<NeuronCompilation> compilation_;
  std::vector<Port> ports_;
};

}  // namespace nnmux::neuron
