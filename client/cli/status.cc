#include "client/cli/commands.h"
#include "client/cli/management.h"
#include "client/cli/print.h"
#include "nlohmann/json.hpp"
#include "nnmux/nnmux.hpp"

namespace nnmux::cli {
namespace {

void PrintModels(const Json& models) {
  constexpr size_t kDigestShown = 12;
  Table rows = {{"MODEL", "FORMAT", "DEVICE", "CLIENTS", "WEIGHTS", "STATE", "DIGEST"}};
  for (const Json& model : models) {
    rows.push_back({model.at("label"), model.at("format"), model.at("device"),
                    Text(model.at("clients")), Bytes(model.at("weight_bytes")),
                    model.at("suspended") ? "suspended" : "loaded",
                    Text(model.at("digest")).substr(0, kDigestShown)});
  }
  PrintTable(rows, "lllrrll");
}

void PrintClients(const Json& clients) {
  Table rows = {{"CLIENT", "UID", "PID", "MODELS", "BINDINGS", "BUFFERS", "RUNS", "WAIT", "BUSY",
                 "TENANT", "NAME"}};
  for (const Json& client : clients) {
    const bool is_remote = client.at("uid").is_null();
    rows.push_back({Text(client.at("id")), is_remote ? "-" : Text(client.at("uid")),
                    is_remote ? "-" : Text(client.at("pid")), Text(client.at("models")),
                    Text(client.at("bindings")), Bytes(client.at("buffer_bytes")),
                    Text(client.at("runs")), Duration(client.at("wait_us")),
                    Duration(client.at("busy_us")), client.at("tenant"), client.at("process")});
  }
  PrintTable(rows, "rrrrrrrrrll");
}

}  // namespace

absl::Status ShowStatus(bool json) {
  const Json status = Json::parse(ConnectWithWidestView().Status());
  if (json) {
    PrintJson(status);
    return absl::OkStatus();
  }
  PrintLine(Cat("nnmuxd ", Text(status.at("version")), ", pid ", Text(status.at("pid")), ", up ",
                status.at("uptime_s").get<int64_t>(), " s, ", Text(status.at("simd")),
                ", threads: ", Text(status.at("threads"))));
  if (const Json& names = status.at("named_models"); !names.empty()) {
    std::string line = "named models:";
    for (const Json& name : names) line += " " + Text(name);
    PrintLine(line);
  }
  if (!status.at("models").empty()) {
    PrintLine("");
    PrintModels(status.at("models"));
  }
  PrintLine("");
  PrintClients(status.at("clients"));
  return absl::OkStatus();
}

}  // namespace nnmux::cli
