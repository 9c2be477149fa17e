#include "client/cli/print.h"

#include <algorithm>
#include <cstdio>

#include "absl/strings/str_format.h"
#include "base/status.h"
#include "nlohmann/json.hpp"

namespace nnmux::cli {
namespace {

// In characters, not bytes.
size_t Width(const std::string& text) {
  return std::count_if(text.begin(), text.end(), [](char byte) { return (byte & 0xc0) != 0x80; });
}

}  // namespace

void PrintLine(std::string_view text) { std::puts(Printable(text).c_str()); }

void PrintTable(const Table& rows, std::string_view alignment) {
  std::vector<size_t> widths(alignment.size());
  for (const auto& row : rows) {
    for (size_t i = 0; i < row.size(); ++i)
      widths[i] = std::max(widths[i], Width(Printable(row[i])));
  }
  for (const auto& row : rows) {
    std::string line;
    for (size_t i = 0; i < row.size(); ++i) {
      const std::string padding(widths[i] - Width(Printable(row[i])), ' ');
      line += alignment[i] == 'r' ? Cat(padding, row[i], "  ") : Cat(row[i], padding, "  ");
    }
    PrintLine(line.substr(0, line.find_last_not_of(' ') + 1));
  }
}

void PrintJson(const Json& json) {
  PrintLine(json.dump(-1, ' ', /*ensure_ascii=*/true, Json::error_handler_t::replace));
}

std::string Bytes(double count) {
  if (count < 1 << 10) return absl::StrFormat("%.0f B", count);
  if (count < 1 << 20) return absl::StrFormat("%.1f KiB", count / (1 << 10));
  return absl::StrFormat("%.1f MiB", count / (1 << 20));
}

std::string Duration(double microseconds) {
  if (microseconds < 1e3) return absl::StrFormat("%.1f us", microseconds);
  if (microseconds < 1e6) return absl::StrFormat("%.2f ms", microseconds / 1e3);
  return absl::StrFormat("%.2f s", microseconds / 1e6);
}

}  // namespace nnmux::cli
