#include "backends/ops/ops_backend.h"

nnmux::OpenModuleFunction* const kNnmuxOpenModule = nnmux::ops::OpenBackend;
