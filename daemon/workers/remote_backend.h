#pragma once

#include <memory>

#include "backends/backend.h"

namespace nnmux {

class Host;

// The backend interface over the host's worker.
std::shared_ptr<const Backend> MakeRemoteBackend(std::shared_ptr<Host> host);

}  // namespace nnmux
