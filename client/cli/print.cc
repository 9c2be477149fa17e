#include "client/cli/print.h"

#include <algorithm>
#include <clocale>
#include <cstdio>
#include <cstdlib>
#include <cwchar>

#include "absl/strings/str_format.h"
#include "base/status.h"
#include "nlohmann/json.hpp"

namespace nnmux::cli {

size_t Width(std::string_view text) {
  static const locale_t kUtf8 = newlocale(LC_CTYPE_MASK, "C.UTF-8", nullptr);
  const locale_t callers_locale = uselocale(kUtf8);
  std::wstring wide(text.size(), L'\0');
  const size_t length = std::mbstowcs(wide.data(), std::string(text).c_str(), wide.size());
  const int width = length <= wide.size() ? wcswidth(wide.data(), length) : -1;
  uselocale(callers_locale);
  return width >= 0 ? width : text.size();
}

std::string Shortened(std::string_view text, size_t width) {
  std::string shown = Printable(text);
  if (Width(shown) <= width) return shown;
  while (!shown.empty() && Width(shown + "...") > width) {
    while ((shown.back() & 0xc0) == 0x80) shown.pop_back();
    shown.pop_back();
  }
  return shown + "...";
}

void PrintLine(std::string_view text) { std::puts(Printable(text).c_str()); }

std::vector<std::string> FormatTable(const Table& rows, std::string_view alignment) {
  std::vector<size_t> widths(alignment.size());
  for (const auto& row : rows) {
    for (size_t i = 0; i < row.size(); ++i)
      widths[i] = std::max(widths[i], Width(Printable(row[i])));
  }
  std::vector<std::string> lines;
  for (const auto& row : rows) {
    std::string line;
    for (size_t i = 0; i < row.size(); ++i) {
      const std::string cell = Printable(row[i]);
      const std::string padding(widths[i] - Width(cell), ' ');
      line += alignment[i] == 'r' ? Cat(padding, cell, "  ") : Cat(cell, padding, "  ");
    }
    lines.push_back(line.substr(0, line.find_last_not_of(' ') + 1));
  }
  return lines;
}

void PrintTable(const Table& rows, std::string_view alignment) {
  for (const std::string& line : FormatTable(rows, alignment)) PrintLine(line);
}

std::string Text(const Json& value) {
  return value.is_string() ? value.get<std::string>() : value.dump();
}

void PrintJson(const Json& json) {
  PrintLine(json.dump(-1, ' ', /*ensure_ascii=*/true, Json::error_handler_t::replace));
}

std::string Bytes(double count) {
  if (count < 1 << 10) return absl::StrFormat("%.0f B", count);
  if (count < 1 << 20) return absl::StrFormat("%.1f KiB", count / (1 << 10));
  return absl::StrFormat("%.1f MiB", count / (1 << 20));
}

std::string Percent(double share) { return absl::StrFormat("%.0f%%", 100 * share); }

std::string Duration(double microseconds) {
  if (microseconds < 1e3) return absl::StrFormat("%.1f us", microseconds);
  if (microseconds < 1e6) return absl::StrFormat("%.2f ms", microseconds / 1e3);
  return absl::StrFormat("%.2f s", microseconds / 1e6);
}

}  // namespace nnmux::cli
