#pragma once

#include <memory>

#include "backends/rknn/runtime.h"
#include "graph/opaque.h"

namespace nnmux::rknn {

// Gives the model a context on each core, with a thread for each. `runtime` must outlive it.
absl::StatusOr<std::shared_ptr<const Executable>> CompileModel(const Runtime& runtime,
                                                               const OpaqueModel& model);

}  // namespace nnmux::rknn
