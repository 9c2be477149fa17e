#pragma once

#include <memory>

#include "backends/backend.h"
#include "backends/offload.h"
#include "exec/pool.h"

namespace nnmux {

// The built-in kernels, run as tasks on `pool`, which must outlive the backend. A run that meets
// shapes that depend on its data, and are new, gives up its thread and goes through `offload`. With
// none, and for realtime requests, it plans where it is.
std::unique_ptr<Backend> MakeCpuBackend(Pool& pool, OffloadPlanning offload = nullptr);

// The instruction set that the kernels use on this machine, such as "AVX2".
std::string_view CpuSimdTarget();

}  // namespace nnmux
