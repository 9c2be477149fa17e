#include "backends/snpe/snpe_backend.h"

nnmux::OpenModuleFunction* const kNnmuxOpenModule = nnmux::snpe::OpenBackend;
