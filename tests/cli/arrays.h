#pragma once

#include <string>
#include <vector>

#include "client/cli/data/array.h"

namespace nnmux::cli {

inline std::vector<double> Values(const Array& array) {
  std::vector<double> values(array.size());
  for (int64_t i = 0; i < array.size(); ++i) values[i] = array.Get(i);
  return values;
}

// Empty if there was none.
template <typename T>
std::string Refusal(const absl::StatusOr<T>& result) {
  return std::string(result.status().message());
}

}  // namespace nnmux::cli
