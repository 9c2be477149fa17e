#pragma once

#include <sys/stat.h>

#include <memory>
#include <string>

#include "base/status.h"
#include "base/unique_fd.h"

namespace nnmux {

// The daemon's listening socket and its name in the file system, which appears only once the socket
// accepts connections. Any user may connect who can reach the folder.
class SocketFile {
 public:
  // Replaces a socket that nothing listens on. Refuses if anything else is at `path`.
  static absl::StatusOr<std::unique_ptr<SocketFile>> Create(const std::string& path);
  // Removes the name, unless it has become another file's.
  ~SocketFile();

  int fd() const { return fd_.get(); }

 private:
  SocketFile(std::string path, UniqueFd fd, const struct stat& file)
      : path_(std::move(path)), fd_(std::move(fd)), file_(file) {}

  const std::string path_;
  const UniqueFd fd_;
  const struct stat file_;
};

}  // namespace nnmux
