#pragma once

#include <map>
#include <optional>
#include <string>

#include "base/files.h"
#include "daemon/models/folder_watcher.h"
#include "daemon/models/model_folder.h"

namespace nnmux {

using FileStamps = std::map<std::filesystem::path, FileStamp>;

// Copies files out of the models folder for one load, and remembers what it read or missed. It
// gives ABORTED for a file that is in the middle of a change: such a one can be well-formed, and
// give wrong answers. Its errors show no path but from the models folder.
class ModelReader {
 public:
  // Without `watcher`, it also takes a file that its writer has left open.
  explicit ModelReader(FolderWatcher* watcher) : watcher_(watcher) {}

  absl::StatusOr<ModelFiles> Read(const ModelFile& file);
  // For the files that `file` names. It refers to both this and `file`.
  FileSource WeightsOf(const ModelFile& file);

  const FileStamps& stamps() const { return stamps_; }

 private:
  absl::StatusOr<SealedFile> Copy(const ModelFile& file,
                                  const std::optional<std::string>& location);

  FolderWatcher* const watcher_;
  FileStamps stamps_;
};

}  // namespace nnmux
