#include "base/labels.h"

#include <algorithm>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"

namespace nnmux {

absl::StatusOr<std::vector<std::string>> ParseLabels(std::string_view file) {
  if (file.find('\0') != std::string_view::npos) {
    return Invalid("it is UTF-16 or not text; expected UTF-8, one label a line");
  }
  constexpr std::string_view kByteOrderMark = "\xef\xbb\xbf";
  if (file.starts_with(kByteOrderMark)) file.remove_prefix(kByteOrderMark.size());
  const std::string text = absl::StrReplaceAll(ForAbseil(file), {{"\r\n", "\n"}, {"\r", "\n"}});
  std::vector<std::string> lines = absl::StrSplit(text, '\n');
  for (std::string& line : lines) absl::StripAsciiWhitespace(&line);
  while (!lines.empty() && lines.back().empty()) lines.pop_back();
  return lines;
}

absl::StatusOr<std::vector<std::string_view>> FitLabels(std::span<const std::string> lines,
                                                        size_t class_count) {
  const std::vector<std::string_view> all(lines.begin(), lines.end());
  std::vector<std::string_view> names = all;
  std::erase(names, "");
  for (std::vector<std::string_view> labels : {all, names}) {
    if (labels.size() == class_count + 1 &&
        absl::EqualsIgnoreCase(ForAbseil(labels[0]), "background")) {
      labels.erase(labels.begin());
    }
    if (labels.size() == class_count) return labels;
  }

  const size_t blanks = lines.size() - names.size();
  const auto first_blank = std::find(lines.begin(), lines.end(), "") - lines.begin() + 1;
  return Invalid("it has ", names.size(), " labels",
                 blanks > 0 ? Cat(" and ", blanks, " blank lines from line ", first_blank) : "",
                 "; expected one line for each of ", class_count, " classes");
}

}  // namespace nnmux
