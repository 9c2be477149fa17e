// The classification extension, and the BYTES tensors that it answers with.
#pragma once

#include <span>
#include <string>
#include <string_view>

#include "base/shape.h"
#include "daemon/core/quota.h"

namespace nnmux::oip {

struct Scores {
  ElementType type;  // One that IsPlainNumber().
  std::string_view data;
  int64_t rows;  // Each is classified apart.
};

// Appends the `count` best of each row to `strings`, best first, as "score:index" or
// "score:index:label", from the `lines` of a labels file. NaN is the worst. `count` is at most a
// row's length. Memory is added to `charge`.
absl::Status Classify(const Scores& scores, size_t count, std::span<const std::string> lines,
                      Charge& charge, std::string& strings);

// Takes the first element off a BYTES tensor that Classify() wrote.
std::string_view TakeString(std::string_view& strings);

}  // namespace nnmux::oip
