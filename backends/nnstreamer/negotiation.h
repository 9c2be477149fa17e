// How a sub-plugin and the administrator's settings come to agree on tensors.
#pragma once

#include "backends/nnstreamer/sub_plugin.h"

namespace nnmux::nnstreamer {

// What an open sub-plugin expects of its next run.
struct Agreement {
  // Empty until the first run, if only the inputs' headers can tell.
  TensorSpecs inputs;
  // Only a hint, and possibly incomplete, if it is invoked dynamically.
  TensorSpecs outputs;
  // It states no inputs and cannot be told them but through its properties.
  bool takes_any_inputs = false;
};

struct Negotiated {
  Agreement agreement;
  OpaqueFacts ports;
};

// The first agreement, in which free extents have their samples.
absl::StatusOr<Negotiated> Negotiate(SubPlugin& plugin, const Settings& settings);

// Moves to other inputs. It costs nothing if they are the present ones.
absl::Status Renegotiate(SubPlugin& plugin, const TensorSpecs& inputs, Agreement& agreement);

// Whether clients can tell no difference.
bool HaveSamePorts(const Negotiated& a, const Negotiated& b);

}  // namespace nnmux::nnstreamer
