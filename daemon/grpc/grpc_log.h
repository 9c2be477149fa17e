#pragma once

namespace nnmux {

// Sends gRPC's errors to the daemon's log, a few a minute, since anyone who can connect causes them
// and chooses some of their text. Its traces are dropped whatever GRPC_TRACE says: they hold
// tokens.
void TakeOverGrpcLog();

}  // namespace nnmux
