#include "client/cli/management.h"

namespace nnmux::cli {

void AddModelCommands(CLI::App& /*app*/, Action& /*action*/) {}

}  // namespace nnmux::cli
