#pragma once

#include <grpcpp/security/server_credentials.h>
#include <grpcpp/server_context.h>

#include <memory>
#include <string>
#include <vector>

#include "daemon/remote/remote_access.h"

namespace nnmux {

// TLS with the current certificate at each handshake. A call that `access` refuses, unless it asks
// about health, ends at its headers: it gets no thread, and its message is not read.
std::shared_ptr<grpc::ServerCredentials> TlsCredentials(RemoteAccess& access,
                                                        bool asks_for_certificates);

// The names in the verified certificate of a call's connection, if it has one.
std::vector<std::string> CertificateNames(const grpc::ServerContext& context);

}  // namespace nnmux
