#pragma once

#include <sys/stat.h>

#include <memory>
#include <string>

#include "base/status.h"
#include "base/unique_fd.h"
#include "daemon/config/config.h"

namespace nnmux {

// The daemon's listening socket and its name in the file system, which appears only once the socket
// accepts connections.
class SocketFile {
 public:
  // Replaces a socket that nothing listens on. Refuses if anything else is at `path`.
  static absl::StatusOr<std::unique_ptr<SocketFile>> Create(const std::string& path,
                                                            const SocketAccess& access);
  // A socket that another process listens on too. Its name and permissions remain that process's.
  static std::unique_ptr<SocketFile> Adopt(UniqueFd fd);
  // Removes the name that Create() made, unless it has become another file's.
  ~SocketFile();

  // Applies to those who connect from now on.
  absl::Status SetAccess(const SocketAccess& access) const { return SetAccessAt(path_, access); }

  int fd() const { return fd_.get(); }
  const std::string& path() const { return path_; }

 private:
  SocketFile(std::string path, UniqueFd fd, const struct stat& file)
      : path_(std::move(path)), fd_(std::move(fd)), file_(file) {}

  bool IsThis(const struct stat& other) const {
    return other.st_dev == file_.st_dev && other.st_ino == file_.st_ino;
  }
  absl::Status SetAccessAt(const std::string& name, const SocketAccess& access) const;

  const std::string path_;
  const UniqueFd fd_;
  const struct stat file_;  // Zeroed for an adopted socket, so that no file is this one.
};

}  // namespace nnmux
