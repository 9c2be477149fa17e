#include <CLI/CLI.hpp>
#include <memory>

#include "absl/strings/str_join.h"
#include "client/cli/management.h"
#include "client/cli/print.h"
#include "nlohmann/json.hpp"

namespace nnmux::cli {
namespace {

struct Subcommand {
  enum class Name { kNone, kOptional, kRequired };

  const char* action;
  const char* description;
  Name name;
  bool needs_administrator;
};

constexpr Subcommand kSubcommands[] = {
    {"list", "List the models", Subcommand::Name::kNone, false},
    {"show", "Show one model's state, settings and ports", Subcommand::Name::kRequired, false},
    {"reload", "Read a model's files again, or those of all that are loaded",
     Subcommand::Name::kOptional, true},
    {"pin", "Load a model, and keep it from being suspended", Subcommand::Name::kRequired, true},
    {"unpin", "Let a model be suspended again", Subcommand::Name::kRequired, true},
    {"set", "Change properties of a model's backend", Subcommand::Name::kRequired, true},
    {"suspend", "Free a model's memory until its next call", Subcommand::Name::kRequired, true},
};

std::string State(const Json& model) {
  return Cat(Text(model.at("state")), model.at("pinned") ? ", pinned" : "");
}

void PrintList(const Json& models) {
  if (models.empty()) return PrintLine("no models; nnmuxd serves those in its --models folder");
  Table rows = {{"NAME", "STATE", "VERSION", "MEMORY", "RELOADS", "WAKES", "FILE"}};
  for (const Json& model : models) {
    rows.push_back({model.at("name"), State(model),
                    model.at("version").is_null() ? "-" : Text(model.at("version")),
                    Bytes(model.at("resident_bytes")), Text(model.at("reloads")),
                    Text(model.at("wakes")), model.at("file")});
  }
  PrintTable(rows, "llrrrrl");
  for (const Json& model : models) {
    if (model.at("error").is_null()) continue;
    PrintLine(Cat("error in ", Text(model.at("name")), ": ", Text(model.at("error"))));
  }
}

// "image: float32[batch,3]"
std::string DescribePort(const Json& port) {
  std::vector<std::string> extents;
  for (const Json& extent : port.at("shape")) extents.push_back(extent == "" ? "?" : Text(extent));
  return Cat(Text(port.at("name")), ": ", Text(port.at("type")), "[",
             port.at("shape").is_null() ? "..." : absl::StrJoin(extents, ","), "]");
}

void PrintModel(const Json& model) {
  Table rows = {{"name", model.at("name")}, {"state", State(model)}};
  const auto add = [&](const char* key) {
    if (!model.value(key, Json()).is_null()) rows.push_back({key, Text(model.at(key))});
  };
  add(model.contains("path") ? "path" : "file");
  for (const char* key : {"error", "version", "format", "device", "digest"}) add(key);
  rows.push_back({"memory", Bytes(model.at("resident_bytes"))});
  if (const Json& timeout = model.at("settings").at("idle_timeout_ms"); !timeout.is_null()) {
    rows.push_back({"idle timeout", timeout == 0 ? "none" : Duration(timeout.get<double>() * 1e3)});
  }
  for (const char* key : {"reloads", "wakes", "holders"}) add(key);
  if (const int outdated = model.value("outdated_holders", 0); outdated > 0) {
    rows.back().back() += Cat(", ", outdated, " on an older version");
  }
  for (const char* role : {"input", "output"}) {
    for (const Json& port : model.value(Cat(role, "s"), Json::array())) {
      rows.push_back({role, DescribePort(port)});
    }
  }
  const Json properties = model.value("properties", Json::object());
  for (const auto& property : properties.items())
    rows.push_back({"property", Cat(property.key(), ": ", Text(property.value()))});
  PrintTable(rows, "ll");
}

struct Arguments {
  std::string name;
  std::vector<std::string> changes;
  bool json = false;
};

absl::Status Manage(const Subcommand& subcommand, const Arguments& arguments) {
  const Client client =
      subcommand.needs_administrator ? ConnectAsAdministrator() : ConnectWithWidestView();
  std::string action = subcommand.action;
  for (const std::string& change : arguments.changes) action += Cat("\n", change);
  const Json report = Json::parse(client.ManageModels(action, arguments.name));
  if (arguments.json) {
    PrintJson(report);
  } else if (report.contains("models")) {
    PrintList(report.at("models"));
  } else {
    PrintModel(report);
  }
  return absl::OkStatus();
}

}  // namespace

void AddModelCommands(CLI::App& app, Action& action) {
  CLI::App* model = app.add_subcommand("model", "Manage the models in the daemon's folder");
  model->require_subcommand(1);
  const auto arguments = std::make_shared<Arguments>();
  // It may come before the subcommand too.
  model->add_flag("--json", arguments->json, "Print one JSON object");
  for (const Subcommand& subcommand : kSubcommands) {
    CLI::App* command = model->add_subcommand(subcommand.action, subcommand.description);
    if (subcommand.name != Subcommand::Name::kNone) {
      command->add_option("NAME", arguments->name, "The model's name")
          ->required(subcommand.name == Subcommand::Name::kRequired);
    }
    if (std::string_view(subcommand.action) == "set")
      command->add_option("CHANGES", arguments->changes, "Each is KEY=VALUE")->required();
    command->add_flag("--json", arguments->json, "Print one JSON object");
    command->callback([&action, &subcommand, arguments] {
      action = [&subcommand, arguments] { return Manage(subcommand, *arguments); };
    });
  }
}

}  // namespace nnmux::cli
