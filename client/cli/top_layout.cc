#include "client/cli/top_layout.h"

#include <algorithm>
#include <functional>
#include <tuple>

#include "absl/strings/str_format.h"
#include "base/status.h"
#include "nlohmann/json.hpp"

namespace nnmux::cli {
namespace {

using Lines = std::vector<std::string>;
using Cell = std::function<std::string(const Json& row)>;

constexpr size_t kLongestName = 24;
constexpr char kNothing[] = "-";

struct Column {
  std::string title;
  char alignment;
  int need;  // On a narrow terminal, the columns with the least go first.
  Cell cell;
};
using Columns = std::vector<Column>;

Json At(const Json& row, const std::string& pointer) {
  const Json::json_pointer path(pointer);
  return row.contains(path) ? row.at(path) : Json();
}

Cell Field(const std::string& pointer) {
  return [pointer](const Json& row) {
    const Json value = At(row, pointer);
    return value.is_null() || value == "" ? kNothing : Shortened(Text(value), kLongestName);
  };
}

Cell Number(const std::string& pointer, std::string (*format)(double)) {
  return [=](const Json& row) {
    const Json value = At(row, pointer);
    return value.is_null() ? kNothing : format(value);
  };
}

std::string Rate(double rate) { return absl::StrFormat("%.*f", rate < 100 ? 1 : 0, rate); }

// `first`, the columns that every table has, and `last`.
Columns AroundUsage(Columns first, const Columns& last) {
  const Cell unfinished = [](const Json& row) {
    return Cat(row.at("queued").get<int64_t>() + row.at("running").get<int64_t>());
  };
  first.insert(first.end(), {{"RUNS/S", 'r', 9, Number("/interval/runs_per_second", Rate)},
                             {"WAIT", 'r', 9, Number("/interval/wait_us", Duration)},
                             {"RUN", 'r', 9, Number("/interval/run_us", Duration)},
                             {"BUSY", 'r', 9, Number("/interval/busy", Percent)},
                             {"OPEN", 'r', 5, unfinished},
                             {"MISS", 'r', 8, Field("/misses")},
                             {"DROP", 'r', 4, Field("/drops")},
                             {"ERR", 'r', 4, Field("/errors")}});
  first.insert(first.end(), last.begin(), last.end());
  return first;
}

Columns DeviceColumns() {
  return AroundUsage(
      {{"DEVICE", 'l', 10, Field("/name")}, {"CORES", 'r', 2, Field("/cores")}},
      {{"RT", 'r', 6, Number("/classes/realtime/interval/busy", Percent)},
       {"NORMAL", 'r', 6, Number("/classes/normal/interval/busy", Percent)},
       {"BG", 'r', 6, Number("/classes/background/interval/busy", Percent)},
       {"RESERVED", 'r', 3, Number("/reserved", Percent)},
       {"FIFO", 'l', 1, [](const Json& row) { return row.at("fifo") ? "yes" : "no"; }}});
}

Columns TenantColumns() {
  return AroundUsage({{"TENANT", 'l', 10, Field("/name")}, {"CLIENTS", 'r', 3, Field("/clients")}},
                     {{"MEMORY", 'r', 7, Number("/memory_bytes", Bytes)}});
}

Columns ClientColumns() {
  return AroundUsage(
      {{"CLIENT", 'r', 7, Field("/id")},
       {"PID", 'r', 1, Field("/pid")},
       {"NAME", 'l', 10, Field("/process")},
       {"TENANT", 'l', 2, Field("/tenant")},
       {"CLASS", 'l', 6, Field("/class")}},
      {{"MEMORY", 'r', 7, Number("/memory_bytes", Bytes)}, {"MODEL", 'l', 3, Field("/model")}});
}

Columns ModelColumns() {
  const Cell state = [](const Json& row) { return row.at("suspended") ? "suspended" : "loaded"; };
  return AroundUsage({{"MODEL", 'l', 10, Field("/label")},
                      {"DEVICE", 'l', 1, Field("/device")},
                      {"STATE", 'l', 3, state},
                      {"CLIENTS", 'r', 2, Field("/clients")}},
                     {{"MEMORY", 'r', 7, Number("/resident_bytes", Bytes)}});
}

// The busiest `most` of `rows`, with a title, in as many columns as fit.
Lines Tabulate(const Json& rows, Columns columns, size_t most, size_t width) {
  // Whole percents, so that rows with much the same load keep their places.
  std::vector<std::pair<std::tuple<int, int>, const Json*>> ranked;
  for (const Json& row : rows) {
    const Json busy = At(row, "/interval/busy");
    const double share = busy.is_null() ? 0 : busy.get<double>();
    ranked.push_back({{100 * share, share > 0 || row.at("queued") > 0}, &row});
  }
  std::stable_sort(ranked.begin(), ranked.end(),
                   [](const auto& a, const auto& b) { return a.first > b.first; });
  if (ranked.size() > most) ranked.resize(most - 1);

  while (true) {
    Table table(ranked.size() + 1);
    std::string alignment;
    for (const Column& column : columns) {
      alignment += column.alignment;
      table[0].push_back(column.title);
      for (size_t i = 0; i < ranked.size(); ++i)
        table[i + 1].push_back(column.cell(*ranked[i].second));
    }
    Lines lines = FormatTable(table, alignment);
    const auto fits = [&](const std::string& line) { return Width(line) <= width; };
    if (columns.size() == 1 || std::all_of(lines.begin(), lines.end(), fits)) {
      if (ranked.size() < rows.size())
        lines.push_back(Cat("... ", rows.size() - ranked.size(), " more"));
      return lines;
    }
    // Of equals, the rightmost.
    const auto least =
        std::min_element(columns.rbegin(), columns.rend(),
                         [](const auto& a, const auto& b) { return a.need < b.need; });
    columns.erase(std::next(least).base());
  }
}

struct Section {
  const Json* rows;
  Columns columns;
  size_t height = 1;  // Without its title.
};

// Hands out the rows in turn, so that one long table cannot push out the others.
void ShareOut(std::vector<Section>& sections, size_t height) {
  // The heading, and for each section a blank line, its title and its first row.
  size_t used = 1 + 3 * sections.size();
  for (bool grew = true; grew;) {
    grew = false;
    for (Section& section : sections) {
      if (used >= height || section.height >= section.rows->size()) continue;
      ++section.height;
      ++used;
      grew = true;
    }
  }
}

}  // namespace

Lines LayOutTop(const Json& status, size_t width, size_t height) {
  std::vector<Section> sections = {{&status.at("devices"), DeviceColumns()}};
  const Json& tenants = status.at("tenants");
  const auto has_run = [](const Json& tenant) { return tenant.at("device_us") > 0; };
  if (std::count_if(tenants.begin(), tenants.end(), has_run) > 1) {
    sections.push_back({&tenants, TenantColumns()});
  }
  sections.push_back({&status.at("clients"), ClientColumns()});
  if (!status.at("models").empty()) sections.push_back({&status.at("models"), ModelColumns()});
  ShareOut(sections, height);

  const Json& tenant = status.at("only_tenant");
  Lines lines = {Cat("nnmuxd ", Text(status.at("version")), ", up ", Text(status.at("uptime_s")),
                     " s, ",
                     tenant.is_null() ? "all tenants" : "tenant " + Text(tenant) + " only")};
  for (const Section& section : sections) {
    const Lines table = Tabulate(*section.rows, section.columns, section.height, width);
    lines.emplace_back();
    lines.insert(lines.end(), table.begin(), table.end());
  }
  return lines;
}

}  // namespace nnmux::cli
