#include "backends/neuron/neuron_backend.h"

nnmux::OpenModuleFunction* const kNnmuxOpenModule = nnmux::neuron::OpenBackend;
