// Finds the daemon's administration socket.
#include <sys/stat.h>

#include <cstdlib>
#include <filesystem>

#include "absl/strings/strip.h"
#include "client/cli/management.h"
#include "shm/addresses.h"

namespace nnmux::cli {
namespace {

static_assert(std::string_view(kSystemSocket) == NNMUX_SYSTEM_SOCKET);

// Counters would go backwards, and a private folder would not be checked again.
constexpr ConnectOptions kOneDaemon = {.never_reconnect = true};

// A daemon that was killed leaves its socket behind, so there can be several.
std::vector<std::string> AdminSocketsFor(const std::string& address) {
  if (IsSystemSocket(address)) return {kSystemAdminSocket};
  struct stat socket = {};
  if (stat(address.c_str(), &socket) != 0) return {};
  std::vector<std::string> paths = PrivateAdminSockets(address, socket.st_uid);
  std::erase_if(paths, [&](const std::filesystem::path& path) {
    std::error_code ignored;
    return !IsPrivateFolder(path.parent_path(), socket.st_uid) || !exists(path, ignored);
  });
  return paths;
}

}  // namespace

std::string AddressIn(const char* variable) {
  const char* value = secure_getenv(variable);
  return value != nullptr ? std::string(absl::StripPrefix(value, "unix:")) : "";
}

Client ConnectAsAdministrator() {
  if (const std::string stated = AddressIn("NNMUX_ADMIN_ADDRESS"); !stated.empty()) {
    return Client(stated, kOneDaemon);
  }
  std::string address = AddressIn("NNMUX_ADDRESS");
  if (address.empty()) address = kSystemSocket;
  if (IsNetworkAddress(address)) {
    throw Error(NNMUX_PERMISSION_DENIED,
                Cat("nnmuxd at ", Quoted(address),
                    " cannot be administered over the network: run this on its machine"));
  }
  for (const std::string& path : AdminSocketsFor(address)) {
    try {
      return Client(path, kOneDaemon);
    } catch (const Error& error) {
      if (error.code() != NNMUX_UNAVAILABLE && error.code() != NNMUX_PERMISSION_DENIED) throw;
    }
  }
  const Client ordinary(address);  // If there is no daemon at all, this says so.
  throw Error(NNMUX_PERMISSION_DENIED,
              Cat("cannot reach the administration socket of nnmuxd at ", Quoted(address),
                  ": run this as the daemon's user or as root, outside any container, and set "
                  "NNMUX_ADMIN_ADDRESS if the daemon was told where to put that socket"));
}

Client ConnectWithWidestView() {
  try {
    return ConnectAsAdministrator();
  } catch (const Error&) {
    return Client("", kOneDaemon);
  }
}

}  // namespace nnmux::cli
