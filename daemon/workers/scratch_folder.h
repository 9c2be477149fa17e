#pragma once

#include <sys/types.h>

#include <cstdint>
#include <optional>
#include <span>
#include <string>

#include "base/status.h"
#include "base/unique_fd.h"

namespace nnmux {

// The one folder in which a worker may make files. It is removed when this goes.
class ScratchFolder {
 public:
  static constexpr int kMostFiles = 65'536;
  static constexpr int kMostDepth = 64;

  ScratchFolder() = default;
  ScratchFolder(const ScratchFolder&) = delete;
  ScratchFolder& operator=(const ScratchFolder&) = delete;
  ~ScratchFolder() { Remove(); }

  // Once. The first in a process also removes the folders of daemons that were killed.
  absl::Status Create();
  void Remove();

  const std::string& path() const { return path_; }
  // The disk space of its files, with those that `holders` have deleted and keep open. Nothing if
  // there are too many to count, or they lie too deep.
  std::optional<uint64_t> Bytes(std::span<const pid_t> holders) const;

 private:
  std::string path_;
  UniqueFd lock_;
};

}  // namespace nnmux
