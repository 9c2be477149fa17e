#pragma once

#include <memory>

#include "backends/nnstreamer/settings.h"
#include "exec/inheriting_mutex.h"

namespace nnmux::nnstreamer {

// A model's files in the worker's scratch folder, since sub-plugins take only paths.
//
// Models with the same shared key, files and inputs get the same folder: a sub-plugin may compare
// paths before it shares. Any others never share, so a new version does not get the old one's
// weights.
class ModelFolder {
 public:
  static absl::StatusOr<std::shared_ptr<ModelFolder>> For(const OpaqueModel& model,
                                                          const Settings& settings);
  ModelFolder(const ModelFolder&) = delete;
  ~ModelFolder();

  // The path of the file of that name, or else `name` itself.
  std::string Resolve(const std::string& name) const;
  // What the sub-plugin gets in place of the administrator's key.
  std::string KeyFor(const std::string& shared_key) const { return Cat(shared_key, "@", path_); }
  size_t bytes() const;

  // Held around every call to a sub-plugin that has these files open.
  InheritingMutex& mutex() { return mutex_; }

 private:
  ModelFolder() = default;

  std::string path_;
  std::string sharing_;
  std::vector<OpaqueModel::File> files_;
  InheritingMutex mutex_;
};

}  // namespace nnmux::nnstreamer
