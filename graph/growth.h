// Bounds the memory that loading or planning a model adds, and the time that it takes. A small
// model can stand for any amount of either: constants double when folded, one weight is packed for
// each of its users, one node becomes thousands, and tables follow extents that cost the model a
// few bytes.
#pragma once

#include <cstddef>
#include <cstdint>

#include "absl/status/status.h"

namespace nnmux {

// Counts, while it lives, what this thread keeps and what it does: tensors count themselves, and
// other large things are reported with Count() and Spend(). If the thread already has a limit, that
// one stays in force. Time is estimated and not measured, so that a model loads alike every time.
class GrowthLimit {
 public:
  // What any model may add, however small it is.
  static constexpr size_t kBase = size_t{512} << 20;
  // What loading may add for each byte of weights: widening int8 and Winograd's transform each make
  // them four times as large, and some transformers use one layer's weights two dozen times.
  static constexpr size_t kPerLoadedByte = 32;
  // The time that goes with each byte of the allowance. Filling a byte counts as a nanosecond.
  static constexpr int64_t kNanosecondsPerByte = 8;

  static constexpr size_t AllowanceFor(size_t bytes) { return kBase + kPerLoadedByte * bytes; }

  explicit GrowthLimit(size_t allowance);
  GrowthLimit(const GrowthLimit&) = delete;
  GrowthLimit& operator=(const GrowthLimit&) = delete;
  ~GrowthLimit();

  // These act on the thread's limit. Without one, anything goes.
  static void AllowFor(size_t file_bytes);
  static void Count(size_t bytes);
  static void Discount(size_t bytes);
  static void Spend(size_t nanoseconds);
  static int64_t grown();
  // Whether the limit holds, and would with `more` bytes.
  static absl::Status Check(size_t more = 0);
  // For growth and work that can be done without. They get only half of the allowance.
  static bool HasSpare(size_t bytes);
  static bool HasSpareTime(size_t nanoseconds);

 private:
  int64_t allowance_;
  int64_t grown_ = 0;
  int64_t spent_ = 0;
};

// For a tensor whose values decide a shape.
absl::Status CheckDecidingBytes(size_t bytes);

}  // namespace nnmux
