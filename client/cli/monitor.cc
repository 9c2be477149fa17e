#include "client/cli/monitor.h"

#include <cstdio>
#include <memory>

#include "CLI/CLI.hpp"
#include "absl/strings/numbers.h"
#include "client/cli/commands.h"
#include "client/cli/management.h"

namespace nnmux::cli {
namespace {

// CLI::Range lets "nan" through.
CLI::Validator Seconds(double least, double most) {
  const auto check = [=](const std::string& text) {
    double value = 0;
    const bool fine = absl::SimpleAtod(text, &value) && value >= least && value <= most;
    return fine ? "" : Cat(Quoted(text), " is not a number from ", least, " to ", most);
  };
  return {check, ""};
}

void AddStatus(CLI::App& app, Action& action) {
  const auto json = std::make_shared<bool>();
  CLI::App& status = *app.add_subcommand("status", "Show the daemon's clients and models");
  status.add_flag("--json", *json, "Print one JSON object");
  status.callback([&action, json] { action = [json] { return ShowStatus(*json); }; });
}

void AddTop(CLI::App& app, Action& action) {
  const auto options = std::make_shared<TopOptions>();
  CLI::App& top = *app.add_subcommand("top", "Watch the devices, clients and models; q quits");
  top.add_option("--interval", options->interval, "Seconds between reports [1]")
      ->check(Seconds(0.01, 3600));
  top.add_option("--count", options->count, "Print so many reports; 0 for no end [1 in a pipe]");
  top.add_flag("--json", options->json, "Print one JSON object for each report");
  top.callback([&action, options] { action = [options] { return Top(*options); }; });
}

void AddTrace(CLI::App& app, Action& action) {
  const auto options = std::make_shared<TraceOptions>();
  CLI::App& trace = *app.add_subcommand("trace", "Record who delays whom, for Perfetto");
  trace.add_option("-o,--output", options->file, "Write the timeline here")
      ->type_name("FILE")
      ->required();
  trace.add_option("--seconds", options->seconds, "How long to record [2]")
      ->check(Seconds(0.001, 60));
  trace.add_flag("--json", options->json, "Print the summary as one JSON object");
  trace.callback([&action, options] { action = [options] { return Trace(*options); }; });
}

absl::Status ShowMetrics() {
  std::fputs(ConnectWithWidestView().Metrics().c_str(), stdout);
  return absl::OkStatus();
}

}  // namespace

void AddMonitorCommands(CLI::App& app, Action& action) {
  AddStatus(app, action);
  AddTop(app, action);
  AddTrace(app, action);
  app.add_subcommand("metrics", "Print the metrics, in Prometheus's format")->callback([&action] {
    action = ShowMetrics;
  });
}

}  // namespace nnmux::cli
