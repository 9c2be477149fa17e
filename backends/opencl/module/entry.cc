#include "backends/opencl/opencl_backend.h"

nnmux::OpenModuleFunction* const kNnmuxOpenModule = nnmux::opencl::OpenBackend;
