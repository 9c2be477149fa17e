#include "client/cli/management.h"

namespace nnmux::cli {

Client ConnectAsAdministrator() { return Client(); }
Client ConnectWithWidestView() { return Client(); }

}  // namespace nnmux::cli
