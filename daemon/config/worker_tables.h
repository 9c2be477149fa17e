#pragma once

#include "daemon/config/config.h"
#include "daemon/config/machine.h"
#include "daemon/config/toml_table.h"

namespace nnmux {

// Reads [workers], [cache] and [backends]. The cache's default folder comes from the environment.
WorkersConfig ReadWorkerTables(const TomlTable& file, const Machine& machine);

}  // namespace nnmux
