// Model files, as memory that nobody can change.
#pragma once

#include <cstddef>
#include <span>
#include <string>

#include "base/status.h"
#include "base/unique_fd.h"
#include "shm/memfd.h"

namespace nnmux {

// A memfd sealed against every change. It costs its holder no resident memory until mapped.
class SealedFile {
 public:
  static constexpr size_t kMaxBytes = size_t{4} << 30;

  // Takes an untrusted fd.
  static absl::StatusOr<SealedFile> Adopt(UniqueFd fd);
  static absl::StatusOr<SealedFile> CopyBytes(std::span<const std::byte> bytes);
  static absl::StatusOr<SealedFile> CopyFile(const std::string& path);
  // Copies the file that the model at `model_path` calls `location`. Refuses one that lies outside
  // the model's folder, whether by "..", an absolute path or a link.
  static absl::StatusOr<SealedFile> CopyExternalFile(const std::string& model_path,
                                                     const std::string& location);

  int fd() const { return fd_.get(); }
  size_t size() const { return size_; }
  absl::StatusOr<Mapping> Map() const;

 private:
  SealedFile(UniqueFd fd, size_t size) : fd_(std::move(fd)), size_(size) {}

  UniqueFd fd_;
  size_t size_;
};

// Builds a SealedFile piece by piece.
class SealedFileWriter {
 public:
  static absl::StatusOr<SealedFileWriter> Create();

  absl::Status Append(std::span<const std::byte> bytes);
  absl::StatusOr<SealedFile> Finish() &&;

 private:
  explicit SealedFileWriter(UniqueFd fd) : fd_(std::move(fd)) {}

  UniqueFd fd_;
  size_t size_ = 0;
};

}  // namespace nnmux
