#include <cmath>

#include "client/cli/data/files.h"
#include "client/cli/management.h"
#include "client/cli/monitor.h"
#include "client/cli/print.h"
#include "nlohmann/json.hpp"

namespace nnmux::cli {
namespace {

// Without building the events, which can be hundreds of thousands.
Json SummaryOf(const std::string& timeline) {
  const auto keep = [](int depth, Json::parse_event_t event, const Json& key) {
    return depth != 1 || event != Json::parse_event_t::key || key == "otherData";
  };
  return Json::parse(timeline, keep).at("otherData");
}

std::string Culprits(const Json& delay) {
  constexpr size_t kMostNamed = 2;
  if (2 * delay.at("idle_us").get<double>() >= delay.at("wait_us").get<double>()) {
    return "(device idle)";
  }
  const Json& holders = delay.at("delayed_by");
  std::string text;
  for (size_t index = 0; index < holders.size() && index < kMostNamed; ++index) {
    const Json& holder = holders[index];
    text += Cat(index > 0 ? ", " : "", Text(holder.at("client")),
                holder.contains("model") ? ": " + Text(holder["model"]) : "", " ",
                Percent(holder.at("share")));
  }
  return text;
}

void PrintSummary(const Json& summary, const std::string& file) {
  PrintLine(Cat("Wrote ", Duration(summary.at("duration_us")), " to ", file, "; requests: ",
                Text(summary.at("requests")), ", missed: ", Text(summary.at("misses"))));
  if (summary.at("overflowed")) PrintLine("The recording overflowed, so it ends early.");
  if (summary.at("worst").empty()) return;
  Table rows = {{"CLIENT", "MODEL", "CLASS", "AT", "WAIT", "RUN", "MISSED", "DELAYED BY"}};
  for (const Json& delay : summary.at("worst")) {
    rows.push_back({delay.at("client"), delay.at("model"), delay.at("class"),
                    Duration(delay.at("at_us")), Duration(delay.at("wait_us")),
                    Duration(delay.at("run_us")), delay.at("missed") ? "yes" : "no",
                    Culprits(delay)});
  }
  PrintLine("");
  PrintLine("The worst delay of each client and model:");
  PrintTable(rows, "lllrrrll");
}

}  // namespace

absl::Status Trace(const TraceOptions& options) {
  const std::string timeline = ConnectWithWidestView().Trace(std::lround(options.seconds * 1e3));
  NNMUX_RETURN_IF_ERROR(WriteFile(options.file, timeline));
  const Json summary = SummaryOf(timeline);
  if (options.json) {
    PrintJson(summary);
  } else {
    PrintSummary(summary, options.file);
  }
  return absl::OkStatus();
}

}  // namespace nnmux::cli
