// Bounds the memory that loading or planning a model adds. A small model can stand for any amount:
// constants double when folded, one weight is packed for each of its users, and tables follow
// extents that cost the model a few bytes.
#pragma once

#include <cstddef>
#include <cstdint>

#include "absl/status/status.h"

namespace nnmux {

// Counts, while it lives, what this thread keeps: tensors count themselves, and other large things
// are reported with Count(). If the thread already has a limit, that one stays in force.
class GrowthLimit {
 public:
  // What any model may add, however small it is.
  static constexpr size_t kBase = size_t{512} << 20;
  // What loading may add for each byte of weights: widening int8 and Winograd's transform each make
  // them four times as large, and some transformers use one layer's weights two dozen times.
  static constexpr size_t kPerLoadedByte = 32;

  explicit GrowthLimit(size_t allowance);
  GrowthLimit(const GrowthLimit&) = delete;
  GrowthLimit& operator=(const GrowthLimit&) = delete;
  ~GrowthLimit();

  void Raise(size_t bytes) { allowance_ += static_cast<int64_t>(bytes); }

  // These act on the thread's limit. Without one, anything goes.
  static void Count(size_t bytes);
  static void Discount(size_t bytes);
  static int64_t grown();
  static absl::Status Check();
  // For growth that can be done without. It gets only half of the allowance.
  static bool HasSpare(size_t bytes);

 private:
  int64_t allowance_;
  int64_t grown_ = 0;
};

}  // namespace nnmux
