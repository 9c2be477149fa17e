#pragma once

#include <memory>

#include "daemon/oip/protocol.h"
#include "daemon/remote/tcp_connections.h"

namespace nnmux::oip {

// Answers the HTTP/1.1 requests on a non-blocking socket until it ends, stalls or misbehaves.
void ServeHttp(Protocol& protocol, const RemoteConfig& limits, int fd, TcpConnection& connection);

}  // namespace nnmux::oip
