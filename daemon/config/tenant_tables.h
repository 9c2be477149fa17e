#pragma once

#include <string>

#include "daemon/config/config.h"
#include "daemon/config/machine.h"
#include "daemon/config/toml_table.h"

namespace nnmux {

// Reads [realtime], [limits], [users], [tenants] and [remote.anonymous]. `config` has the daemon's
// own two sockets.
TenantsConfig ReadTenantTables(const TomlTable& file, const Config& config, const Machine& machine);

}  // namespace nnmux
