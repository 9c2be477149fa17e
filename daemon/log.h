#pragma once

#include <string_view>

namespace nnmux {

// The numbers are syslog's.
enum class Severity { kError = 3, kWarning = 4, kInfo = 6 };

// Writes a message to standard error, with its severity if that is the journal. From any thread.
// Text from a client, a model or a worker must have been through Printable() or Quoted().
void Log(Severity severity, std::string_view message);

}  // namespace nnmux
