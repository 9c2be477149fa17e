#pragma once

#include <memory>

#include "backends/backend.h"
#include "exec/pool.h"

namespace nnmux {

// The built-in kernels, run as tasks on `pool`, which must outlive the backend.
std::unique_ptr<Backend> MakeCpuBackend(Pool& pool);

// The instruction set that the kernels use on this machine, such as "AVX2".
std::string_view CpuSimdTarget();

}  // namespace nnmux
