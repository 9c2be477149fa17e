#include "backends/nnstreamer/model_folder.h"

#include <algorithm>
#include <atomic>
#include <cstring>
#include <filesystem>
#include <mutex>

#include "base/files.h"

namespace nnmux::nnstreamer {
namespace {

bool AreSame(const OpaqueModel::File& a, const OpaqueModel::File& b) {
  const size_t size = a.bytes.byte_size();
  return a.name == b.name && size == b.bytes.byte_size() &&
         (size == 0 || std::memcmp(a.bytes.data(), b.bytes.data(), size) == 0);
}

// Empty for a model that shares with none.
std::string SharingOf(const Settings& settings) {
  if (settings.shared_key.empty()) return "";
  std::string sharing = Cat(Quoted(settings.framework), settings.shared_key);
  for (const std::string& name : settings.models) sharing += Cat("\n", name);
  for (const Extents& input : settings.inputs.extents) sharing += nnmux::ToString(input.sample);
  return sharing;
}

}  // namespace

absl::StatusOr<std::shared_ptr<ModelFolder>> ModelFolder::For(const OpaqueModel& model,
                                                              const Settings& settings) {
  static std::mutex mutex;
  static std::vector<std::weak_ptr<ModelFolder>> shared;
  // No path is used twice, as the loader knows a custom filter by its path.
  static std::atomic<int64_t> made = 0;

  std::shared_ptr<ModelFolder> folder(new ModelFolder);
  folder->sharing_ = SharingOf(settings);
  std::unique_lock lock(mutex, std::defer_lock);
  if (!folder->sharing_.empty()) {
    lock.lock();
    std::erase_if(shared, [](const std::weak_ptr<ModelFolder>& entry) { return entry.expired(); });
    for (const std::weak_ptr<ModelFolder>& entry : shared) {
      std::shared_ptr<ModelFolder> other = entry.lock();
      if (other != nullptr && other->sharing_ == folder->sharing_ &&
          std::ranges::equal(other->files_, model.files, AreSame)) {
        return other;
      }
    }
  }
  folder->path_ = std::filesystem::temp_directory_path() / Cat("model-", ++made);
  folder->files_ = model.files;
  std::filesystem::create_directory(folder->path_);
  for (const OpaqueModel::File& file : model.files) {
    const std::string path = folder->Resolve(file.name);
    if (std::filesystem::exists(path)) return Invalid("two files are named ", Quoted(file.name));
    const std::string_view contents(file.bytes.data<char>(), file.bytes.byte_size());
    NNMUX_RETURN_IF_ERROR(WithContext(WriteFile(path, contents), Cat("writing ", Quoted(path))));
  }
  if (lock.owns_lock()) shared.push_back(folder);
  return folder;
}

ModelFolder::~ModelFolder() {
  std::error_code ignored;
  if (!path_.empty()) std::filesystem::remove_all(path_, ignored);
}

std::string ModelFolder::Resolve(const std::string& name) const {
  // For the sub-plugins whose model is a folder.
  if (name == ".") return path_;
  const auto is_it = [&](const OpaqueModel::File& file) { return file.name == name; };
  return std::ranges::any_of(files_, is_it) ? Cat(path_, "/", name) : name;
}

size_t ModelFolder::bytes() const {
  size_t bytes = 0;
  for (const OpaqueModel::File& file : files_) bytes += file.bytes.byte_size();
  return bytes;
}

}  // namespace nnmux::nnstreamer
