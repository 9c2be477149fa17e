#pragma once

#include <string>
#include <vector>

#include "daemon/grpc/services.h"

namespace nnmux {

// gRPC's reflection, which lists itself and the services of these full names.
NamedService ReflectionService(std::vector<std::string> services);

}  // namespace nnmux
