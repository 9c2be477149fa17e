// Files with the name of one class on each line.
#pragma once

#include <cstddef>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "base/status.h"

namespace nnmux {

// The lines of UTF-8 text, trimmed, and without the blank ones at its end.
absl::StatusOr<std::vector<std::string>> ParseLabels(std::string_view file);

// Names each of `class_count` classes, with views of `lines`.
//
// The count settles what the file alone cannot: whether blank lines are unnamed classes or just
// spacing, and whether a first line "background" is a class of this model. A file that fits in no
// way is refused, since labels that are off by one would look like right answers.
absl::StatusOr<std::vector<std::string_view>> FitLabels(std::span<const std::string> lines,
                                                        size_t class_count);

}  // namespace nnmux
