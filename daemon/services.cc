#include "daemon/grpc/services.h"

namespace nnmux {

std::vector<NamedService> MoreServices(Entrance& /*entrance*/) { return {}; }

}  // namespace nnmux
