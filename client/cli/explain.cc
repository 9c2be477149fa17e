#include <algorithm>
#include <map>

#include "absl/strings/str_format.h"
#include "client/cli/print.h"
#include "client/cli/session.h"
#include "nlohmann/json.hpp"

namespace nnmux::cli {
namespace {

std::string Shapes(const Json& shapes) {
  std::string text;
  for (const Json& shape : shapes) {
    text += Cat(text.empty() ? "" : " ", shape.is_array() ? ToString(shape.get<Shape>()) : "?");
  }
  return text;
}

void PrintPorts(const Session& session) {
  Table rows;
  for (const Port& port : session.input_ports) {
    rows.push_back({"input", port.name, TypeAndShape(port)});
  }
  for (const Port& port : session.output_ports) {
    rows.push_back({"output", port.name, TypeAndShape(port)});
  }
  PrintTable(rows, "lll");
}

// Each step in order, and then the time of each kind of step.
void PrintSteps(const Json& steps) {
  double total = 0;
  for (const Json& step : steps) total += step.at("us").get<double>();
  const auto time = [](double us) { return absl::StrFormat("%.1f", us); };
  const auto share = [&](double us) {
    return absl::StrFormat("%.1f%%", total > 0 ? 100 * us / total : 0);
  };

  struct Kind {
    int steps = 0;
    double us = 0;
  };
  std::map<std::string, Kind> kinds;
  Table rows = {{"US", "SHARE", "TASKS", "DEVICE", "OPERATOR", "OUTPUTS", "NODE"}};
  for (const Json& step : steps) {
    const double us = step.at("us");
    rows.push_back({time(us), share(us), step.at("tasks").dump(), step.at("device"), step.at("op"),
                    Shapes(step.at("outputs")), step.at("name")});
    Kind& kind = kinds[step.at("op")];
    kind = {kind.steps + 1, kind.us + us};
  }
  PrintTable(rows, "rrrllll");
  PrintLine("");

  std::multimap<double, std::string, std::greater<>> slowest_first;
  for (const auto& [op, kind] : kinds) slowest_first.emplace(kind.us, op);
  rows = {{"US", "SHARE", "STEPS", "OPERATOR"}};
  for (const auto& [us, op] : slowest_first) {
    rows.push_back({time(us), share(us), Cat(kinds[op].steps), op});
  }
  PrintTable(rows, "rrrl");
}

// Runs of nodes that went to one device for one reason.
void PrintPlacement(const Json& nodes) {
  Table rows = {{"DEVICE", "NODES", "FIRST", "OPERATOR", "WHY NOT AN EARLIER CHOICE"}};
  for (auto first = nodes.begin(); first != nodes.end();) {
    const auto next = std::find_if(first, nodes.end(), [&](const Json& node) {
      return node.at("device") != first->at("device") || node.at("reason") != first->at("reason");
    });
    rows.push_back({first->at("device"), Cat(next - first), first->at("name"), first->at("op"),
                    first->at("reason")});
    first = next;
  }
  PrintTable(rows, "lrlll");
  PrintLine("");
}

}  // namespace

absl::Status Explain(const ModelOptions& model, uint32_t runs, bool json) {
  NNMUX_ASSIGN_OR_RETURN(const Session session, Session::Open(model, MissingInputs::kMakeUp));
  session.Infer();  // For its fuller account of a failure.
  const Json plan = Json::parse(session.model.Explain(session.InputViews(), runs));
  if (json) {
    PrintJson(plan);
    return absl::OkStatus();
  }
  PrintPorts(session);
  PrintLine("");
  if (!plan.at("placement").empty()) PrintPlacement(plan.at("placement"));
  PrintSteps(plan.at("steps"));
  PrintLine("");
  PrintLine(Cat(plan.at("steps").size(), " steps in ", Duration(plan.at("total_us")), " on ",
                plan.at("device").get<std::string>(), " (", plan.at("simd").get<std::string>(),
                ", threads: ", plan.at("threads").dump(), "); ", Bytes(plan.at("weight_bytes")),
                " of weights, ", Bytes(plan.at("arena_bytes")), " of working memory"));
  for (const Json& note : plan.at("notes")) PrintLine(Text(note));
  return absl::OkStatus();
}

}  // namespace nnmux::cli
