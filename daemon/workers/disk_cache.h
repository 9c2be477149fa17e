// The compilation cache. An entry is a file, named by the digest of its scope and key, that holds
// the digest of that name and the contents, and then the contents.
#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <string_view>

namespace nnmux {

// Whatever goes wrong, an entry is merely missing. Any threads and processes may share a folder.
class DiskCache {
 public:
  // With an empty `folder` it keeps nothing. `scope` is added to every key.
  DiskCache(std::filesystem::path folder, uint64_t limit, std::string scope)
      : folder_(std::move(folder)), limit_(limit), scope_(std::move(scope)) {}

  std::optional<std::string> Get(std::string_view key) const;
  // Makes room by removing the least recently used entries, of any scope, and those that were never
  // finished.
  void Put(std::string_view key, std::string_view entry) const;

 private:
  void Trim(uint64_t to) const;

  std::filesystem::path folder_;
  uint64_t limit_;
  std::string scope_;
};

}  // namespace nnmux
