#pragma once

#include <vector>

#include "daemon/grpc/services.h"
#include "daemon/oip/protocol.h"

namespace nnmux::oip {

// inference.GRPCInferenceService, as MoreServices returns it.
std::vector<NamedService> GrpcServices(Entrance& entrance, Protocol& protocol);

}  // namespace nnmux::oip
