#pragma once

#include <cstddef>
#include <string>
#include <string_view>
#include <vector>

#include "base/status.h"

namespace nnmux::cli {

// Names each of `class_count` classes from a text file with one label a line.
//
// The count settles what the file alone cannot: whether blank lines are unnamed classes or just
// spacing, and whether a first line "background" is a class of this model. A file that fits in no
// way is refused, since labels that are off by one would look like right answers.
absl::StatusOr<std::vector<std::string>> ParseLabels(std::string_view file, size_t class_count);

}  // namespace nnmux::cli
