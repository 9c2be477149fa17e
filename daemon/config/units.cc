#include "daemon/config/units.h"

#include <sched.h>

#include <algorithm>
#include <charconv>
#include <cmath>
#include <set>

#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_split.h"
#include "base/status.h"

namespace nnmux {
namespace {

struct Quantity {
  double number = 0;
  std::string unit;  // In lower case.
};

void SkipSpaces(std::string_view& text) {
  text.remove_prefix(std::min(text.find_first_not_of(" \t"), text.size()));
}

// Takes a number, its unit and the spaces around them from the front of `text`.
std::optional<Quantity> TakeQuantity(std::string_view& text) {
  SkipSpaces(text);
  if (text.empty() || !absl::ascii_isdigit(text.front())) return std::nullopt;
  Quantity quantity;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), quantity.number,
                                            std::chars_format::fixed);
  if (error != std::errc()) return std::nullopt;
  text.remove_prefix(end - text.data());
  for (SkipSpaces(text); !text.empty() && absl::ascii_isalpha(text.front());) {
    quantity.unit += absl::ascii_tolower(text.front());
    text.remove_prefix(1);
  }
  SkipSpaces(text);
  return quantity;
}

std::optional<double> BytesIn(std::string_view unit) {
  if (unit.empty() || unit == "b" || unit == "byte" || unit == "bytes") return 1;
  const size_t index = std::string_view("kmgt").find(unit.front());
  const std::string_view rest = unit.substr(1);
  if (index == std::string_view::npos) return std::nullopt;
  if (rest == "b") return std::pow(1000, index + 1);
  if (rest.empty() || rest == "i" || rest == "ib") return std::pow(1024, index + 1);
  return std::nullopt;
}

std::optional<double> MillisecondsIn(const std::string& unit) {
  static constexpr std::pair<const char*, double> kUnits[] = {
      {" ms msec millisecond milliseconds ", 1},
      {" s sec secs second seconds ", 1e3},
      {" m min mins minute minutes ", 60e3},
      {" h hr hrs hour hours ", 3600e3},
      {" d day days ", 86400e3}};
  for (const auto& [names, milliseconds] : kUnits) {
    if (std::string_view(names).find(Cat(" ", unit, " ")) != std::string::npos) return milliseconds;
  }
  return std::nullopt;
}

}  // namespace

std::optional<uint64_t> ParseSize(std::string_view text) {
  const std::optional<Quantity> quantity = TakeQuantity(text);
  if (!quantity || !text.empty()) return std::nullopt;
  const std::optional<double> unit = BytesIn(quantity->unit);
  if (!unit || quantity->number * *unit >= 0x1p62) return std::nullopt;
  // Whoever writes a fraction of a byte has left out the unit.
  if (*unit == 1 && quantity->number != std::floor(quantity->number)) return std::nullopt;
  return static_cast<uint64_t>(std::round(quantity->number * *unit));
}

std::string FormatSize(uint64_t bytes) {
  if (bytes < 1024) return Cat(bytes, " bytes");
  constexpr const char* kUnits[] = {" KiB", " MiB", " GiB", " TiB"};
  double number = static_cast<double>(bytes) / 1024;
  size_t unit = 0;
  for (; number >= 1024 && unit + 1 < std::size(kUnits); ++unit) number /= 1024;
  return Cat(std::round(number * 100) / 100, kUnits[unit]);
}

std::optional<std::chrono::milliseconds> ParseDuration(std::string_view text) {
  // Short enough to be added to any clock's nanoseconds.
  constexpr double kLongest = 3650 * 86400e3;
  if (text == "0") return std::chrono::milliseconds(0);
  double total = 0;
  do {
    const std::optional<Quantity> quantity = TakeQuantity(text);
    const std::optional<double> unit = quantity ? MillisecondsIn(quantity->unit) : std::nullopt;
    if (!unit) return std::nullopt;
    total += quantity->number * *unit;
  } while (!text.empty());
  if (total > kLongest) return std::nullopt;
  // 0 often means "never", so nothing else may round to it.
  return std::chrono::milliseconds(total == 0 ? 0 : std::max(std::llround(total), 1LL));
}

std::optional<std::vector<int>> ParseCores(std::string_view text) {
  std::set<int> cores;
  for (const absl::string_view range : absl::StrSplit(ForAbseil(text), ',')) {
    const size_t dash = range.find('-');
    int first = 0;
    int last = 0;
    if (!absl::SimpleAtoi(range.substr(0, dash), &first) ||
        !absl::SimpleAtoi(dash == range.npos ? range : range.substr(dash + 1), &last) ||
        first > last || last >= CPU_SETSIZE) {
      return std::nullopt;
    }
    for (int core = first; core <= last; ++core) cores.insert(core);
  }
  return std::vector(cores.begin(), cores.end());
}

}  // namespace nnmux
