#pragma once

#include <array>
#include <filesystem>

#include "backends/neuron/driver.h"
#include "backends/neuron/program.h"

namespace nnmux::neuron {

using CacheToken = std::array<uint8_t, kCacheTokenBytes>;

// The adapter cannot tell two models with one token apart, so this is a SHA-256 of all that a
// compilation depends on: the operands, weights and operations, the options and the driver.
CacheToken TokenOf(const Driver& driver, const Program& program);

// The adapter caches in files, and a worker's files end with it. So each compilation has a scratch
// folder, which is filled from the daemon's cache and saved to it.
class CacheFolder {
 public:
  // It has no path if there is no cache or no folder can be made.
  CacheFolder(CompileCache* cache, const CacheToken& token);
  CacheFolder(const CacheFolder&) = delete;
  CacheFolder& operator=(const CacheFolder&) = delete;
  ~CacheFolder();

  const std::string& path() const { return path_; }
  const CacheToken& token() const { return token_; }

  // Whether there was anything to restore.
  bool Restore();
  void Clear() const;
  // Does nothing if the files are still those that were restored.
  void Save();

 private:
  std::string key() const { return {token_.begin(), token_.end()}; }

  CompileCache* const cache_;
  const CacheToken token_;
  std::string path_;
  std::string restored_;
};

}  // namespace nnmux::neuron
