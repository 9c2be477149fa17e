#include "backends/neuron/cache_folder.h"

#include <openssl/sha.h>

#include <algorithm>

#include "backends/worker/encoding.h"
#include "base/files.h"

namespace nnmux::neuron {
namespace {

namespace fs = std::filesystem;

// Names and contents.
using Files = std::vector<std::pair<std::string, std::string>>;

CacheToken Sha256(const void* data, size_t bytes) {
  static_assert(SHA256_DIGEST_LENGTH == kCacheTokenBytes);
  CacheToken digest;
  SHA256(static_cast<const unsigned char*>(data), bytes, digest.data());
  return digest;
}

}  // namespace

CacheToken TokenOf(const Driver& driver, const Program& program) {
  worker::Encoder encoder;
  const auto put = [&](const auto&... fields) { (encoder.Put(fields), ...); };
  const Settings& settings = driver.settings;
  put(driver.info.name, driver.info.runtime_version, int{driver.allows_fp16}, settings.preference,
      settings.priority, settings.optimization, settings.options, program.inputs, program.outputs,
      program.operands.size());
  for (const Operand& operand : program.operands) {
    put(operand.code, operand.shape, operand.format.scale, operand.format.zero_point,
        operand.channel_scales, operand.channel_axis, int{operand.constant.has_value()});
    if (!operand.constant) continue;
    const CacheToken digest = Sha256(operand.constant->data(), operand.byte_size());
    encoder.bytes.append(digest.begin(), digest.end());
  }
  for (const Operation& operation : program.operations) {
    put(operation.kind.code, operation.inputs, operation.output);
  }
  return Sha256(encoder.bytes.data(), encoder.bytes.size());
}

CacheFolder::CacheFolder(CompileCache* cache, const CacheToken& token)
    : cache_(cache), token_(token) {
  if (cache == nullptr) return;
  std::error_code error;
  std::string pattern = fs::temp_directory_path(error) / "neuron-XXXXXX";
  if (!error && mkdtemp(pattern.data()) != nullptr) path_ = pattern;
}

CacheFolder::~CacheFolder() {
  std::error_code ignored;
  if (!path_.empty()) fs::remove_all(path_, ignored);
}

bool CacheFolder::Restore() {
  if (path_.empty()) return false;
  restored_ = cache_->Get(key()).value_or("");
  const Files files = worker::Decode<Files>(std::as_bytes(std::span(restored_))).value_or(Files());
  for (const auto& [name, contents] : files) {
    if (WriteFile(fs::path(path_) / fs::path(name).filename(), contents).ok()) continue;
    Clear();
    return false;
  }
  return !files.empty();
}

void CacheFolder::Clear() const {
  std::error_code ignored;
  fs::remove_all(path_, ignored);
  fs::create_directory(path_, ignored);
}

void CacheFolder::Save() {
  if (path_.empty()) return;
  Files files;
  std::error_code error;
  for (const fs::directory_entry& entry : fs::directory_iterator(path_, error)) {
    if (!entry.is_regular_file(error)) continue;
    absl::StatusOr<std::string> contents = ReadFile(entry.path());
    if (!contents.ok()) return;
    files.emplace_back(entry.path().filename(), *std::move(contents));
  }
  std::sort(files.begin(), files.end());
  const std::string entry = worker::Encode(files);
  if (!files.empty() && entry != restored_) cache_->Put(key(), entry);
  restored_ = std::string();
  restored_.shrink_to_fit();
}

}  // namespace nnmux::neuron
