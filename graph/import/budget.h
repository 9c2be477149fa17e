#pragma once

#include <cstddef>

#include "base/status.h"

namespace nnmux {

// Bounds the memory, and with it the time, that an import takes. A small file can stand for a huge
// graph: functions call functions, tensors are sparse, and many may name the same bytes.
class ImportBudget {
 public:
  // Rough sizes of the graph's own records.
  static constexpr size_t kNodeBytes = 512;
  static constexpr size_t kValueBytes = 256;

  // Each of the model's files earns an allowance in proportion to its size.
  void AllowFor(size_t file_bytes) { limit_ += file_bytes * kGrowth; }

  absl::Status Charge(size_t bytes) {
    if (bytes > limit_ - used_) {
      return OverLimit("the model expands to more than ", limit_ >> 20,
                       " MiB, the limit for one of its size");
    }
    used_ += bytes;
    return absl::OkStatus();
  }

 private:
  // An int64 element can take as little as one byte of a file.
  static constexpr size_t kGrowth = 8;

  size_t limit_ = size_t{256} << 20;  // Some 200,000 nodes, whatever the file's size.
  size_t used_ = 0;
};

}  // namespace nnmux
