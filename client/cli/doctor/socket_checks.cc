#include <grp.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cstring>

#include "absl/strings/match.h"
#include "client/cli/doctor/access.h"
#include "client/cli/doctor/checks.h"
#include "client/cli/management.h"
#include "shm/addresses.h"
#include "shm/unix_socket.h"

namespace nnmux::cli {
namespace {

// A listener accepts at once unless its backlog is full.
constexpr std::chrono::seconds kConnectTimeout(2);

bool Exists(const char* path) { return access(path, F_OK) == 0; }

Finding Fault(std::string detail, std::string fix) {
  return {"socket", Verdict::kFault, std::move(detail), std::move(fix)};
}

// `verb` is what systemctl must do with the socket's unit.
std::string HowToStart(const std::string& path, std::string_view verb) {
  if (!IsSystemSocket(path)) {
    return Cat("start the daemon: nnmuxd --socket ", Quoted(path), "; or ",
               Exists(kSystemSocket) ? "unset NNMUX_ADDRESS to use the system's"
                                     : "correct NNMUX_ADDRESS");
  }
  if (Exists("/run/systemd/system")) {
    return Cat("install the nnmux package if need be, then: sudo systemctl ", verb,
               " nnmux.socket");
  }
  return "start nnmuxd and set NNMUX_ADDRESS to its --socket; in a container, mount /run/nnmux";
}

// What keeps any program from connecting, daemon or no daemon.
std::optional<Finding> FindFileFault(const std::string& path, const std::string& named) {
  if (const std::optional<Denial> denial = FindDenial(path, W_OK)) {
    struct stat file = {};
    const bool unit_was_changed = IsSystemSocket(path) && stat(path.c_str(), &file) == 0 &&
                                  (file.st_gid == 0 || (file.st_mode & S_IWGRP) == 0);
    return Fault(
        denial->cause,
        unit_was_changed
            ? "sudo systemctl restart nnmux.socket, which makes it root:nnmux with mode 0660"
            : denial->fix);
  }
  struct stat file = {};
  if (stat(path.c_str(), &file) != 0) {
    const int error = errno;
    return Fault(
        error == ENOENT ? Cat(named, " does not exist") : Cat(named, ": ", strerror(error)),
        HowToStart(path, "enable --now"));
  }
  if (!S_ISSOCK(file.st_mode)) {
    return Fault(Cat(named, " is not a socket"),
                 "set NNMUX_ADDRESS to the daemon's --socket, or move that file out of the way");
  }
  if (absl::IsNotFound(ConnectUnix(path, kConnectTimeout).status())) {
    return Fault(Cat(named, " is stale: nothing listens there"), HowToStart(path, "restart"));
  }
  return std::nullopt;
}

std::string FixFor(const Error& refusal) {
  switch (refusal.code()) {
    case NNMUX_FAILED_PRECONDITION:
      return "install one release of the daemon and the library, then: sudo systemctl restart "
             "nnmux.service";
    case NNMUX_RESOURCE_EXHAUSTED:
      return "close other clients, or raise that limit in the daemon's configuration";
    case NNMUX_PERMISSION_DENIED:
      return "use a socket that the daemon's configuration opens to this user";
    default:
      return absl::StrContains(refusal.what(), "is not nnmuxd")
                 ? "set NNMUX_ADDRESS to the daemon's --socket"
                 : Cat("see whether the daemon starts, or is stuck; ", kReadTheLog);
  }
}

void CheckOpenness(const std::string& path, Findings& findings) {
  struct stat file = {};
  if (!IsSystemSocket(path) || getgrnam("nnmux") == nullptr || stat(path.c_str(), &file) != 0 ||
      (file.st_mode & S_IWOTH) == 0) {
    return;
  }
  findings.push_back(
      {"socket", Verdict::kNote, "every user may connect, not only the group nnmux",
       "if that is not meant, run the daemon through nnmux.socket, with SocketMode=0660"});
}

}  // namespace

std::optional<Client> CheckSocket(Findings& findings) {
  const std::string stated = AddressIn("NNMUX_ADDRESS");
  const std::string path = stated.empty() ? kSystemSocket : stated;
  const std::string named = Cat(Quoted(path), stated.empty() ? "" : " (from NNMUX_ADDRESS)");
  const bool is_remote = IsNetworkAddress(path);
  if (std::optional<Finding> fault = is_remote ? std::nullopt : FindFileFault(path, named)) {
    findings.push_back(*std::move(fault));
    return std::nullopt;
  }
  try {
    // A restart during the checks is a fault to report, not to ride out.
    Client client(path, {.never_reconnect = true});
    findings.push_back({"socket", Verdict::kOk, Cat(named, " answers")});
    CheckOpenness(path, findings);
    return client;
  } catch (const Error& refusal) {
    findings.push_back(Fault(refusal.what(), is_remote
                                                 ? "check NNMUX_ADDRESS and the credentials "
                                                   "against [remote] in that daemon's configuration"
                                                 : FixFor(refusal)));
    return std::nullopt;
  }
}

}  // namespace nnmux::cli
