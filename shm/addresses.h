// Where the daemon's sockets are unless it is told otherwise. The command works this out as the
// daemon does, so that an administrator needs only the clients' address.
#pragma once

#include <sys/types.h>

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace nnmux {

// nnmux.h has the first as NNMUX_SYSTEM_SOCKET. Containers mount its folder, so the second is not
// in it.
inline constexpr char kSystemSocket[] = "/run/nnmux/nnmux.sock";
inline constexpr char kSystemAdminSocket[] = "/run/nnmux-admin/admin.sock";

// Before a network address, it asks for TLS.
inline constexpr char kTlsScheme[] = "tls://";

// Whether a client's address is meant as HOST:PORT, or a list of those, and not as a socket's path.
bool IsNetworkAddress(const std::string& address);

struct HostAndPort {
  std::string host;  // Without brackets.
  uint16_t port = 0;
};

// "0.0.0.0:8001", "[::1]:8001", "localhost:0".
std::optional<HostAndPort> ParseAddress(std::string_view text);

// Absolute, and with no links in the part that exists. Empty stays empty.
std::string CanonicalSocketPath(const std::string& path);

bool IsSystemSocket(const std::string& path);

// Whether `path` is in the folder of `socket`, or below it.
bool IsInFolderOf(const std::string& socket, const std::string& path);

// Where a daemon of `user` that serves clients at `socket` may have its administration socket, best
// first. Each is in a folder that is to be trusted only if IsPrivateFolder() says so.
std::vector<std::string> PrivateAdminSockets(const std::string& socket, uid_t user);

// Whether it is a folder, and not a link to one, that only `user` can enter.
bool IsPrivateFolder(const std::string& folder, uid_t user);

}  // namespace nnmux
