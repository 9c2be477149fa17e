#include "shm/addresses.h"

#include <sys/stat.h>

#include <cstdlib>
#include <filesystem>

#include "absl/strings/numbers.h"
#include "base/status.h"

namespace nnmux {

namespace fs = std::filesystem;

bool IsNetworkAddress(const std::string& address) {
  if (address.starts_with(kTlsScheme)) return true;
  // Such as "http://box:8001", which is then refused as a network address and not as a path.
  const bool is_url = address.find("://") < address.find('/');
  std::error_code ignored;
  return (is_url || address.find('/') == std::string::npos) &&
         address.find(':') != std::string::npos && !address.starts_with("unix:") &&
         !fs::exists(address, ignored);
}

std::optional<HostAndPort> ParseAddress(std::string_view text) {
  const size_t colon = text.rfind(':');
  uint32_t port = 0;
  if (colon == std::string_view::npos ||
      !absl::SimpleAtoi(ForAbseil(text.substr(colon + 1)), &port) || port > UINT16_MAX) {
    return std::nullopt;
  }
  std::string_view host = text.substr(0, colon);
  if (host.starts_with('[') && host.ends_with(']')) host = host.substr(1, host.size() - 2);
  if (host.empty() || host.find('/') != std::string_view::npos) return std::nullopt;
  return HostAndPort{std::string(host), static_cast<uint16_t>(port)};
}

std::string CanonicalSocketPath(const std::string& path) {
  if (path.empty()) return path;
  std::error_code error;
  const fs::path absolute = fs::absolute(path, error);
  const fs::path canonical = fs::weakly_canonical(absolute, error);
  return error ? absolute.lexically_normal() : canonical;
}

bool IsSystemSocket(const std::string& path) {
  return CanonicalSocketPath(path) == CanonicalSocketPath(kSystemSocket);
}

bool IsInFolderOf(const std::string& socket, const std::string& path) {
  const fs::path folder = fs::path(CanonicalSocketPath(socket)).parent_path();
  return CanonicalSocketPath(path).starts_with((folder / "").string());
}

std::vector<std::string> PrivateAdminSockets(const std::string& socket, uid_t user) {
  const size_t name = std::hash<std::string>()(CanonicalSocketPath(socket));
  const char* runtime = secure_getenv("XDG_RUNTIME_DIR");
  const std::string bases[] = {runtime != nullptr ? runtime : "", Cat("/run/user/", user), "/tmp",
                               "/var/tmp"};
  std::vector<std::string> paths;
  for (const std::string& base : bases) {
    std::string path = Cat(base, "/nnmux-admin-", user, "/", absl::Hex(name), ".sock");
    if (base.starts_with('/') && !IsInFolderOf(socket, path)) paths.push_back(std::move(path));
  }
  return paths;
}

bool IsPrivateFolder(const std::string& folder, uid_t user) {
  struct stat file = {};
  return lstat(folder.c_str(), &file) == 0 && S_ISDIR(file.st_mode) && file.st_uid == user &&
         (file.st_mode & (S_IRWXG | S_IRWXO)) == 0;
}

}  // namespace nnmux
