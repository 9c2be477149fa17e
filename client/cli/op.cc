#include <unistd.h>

#include <CLI/CLI.hpp>
#include <filesystem>
#include <memory>
#include <set>

#include "absl/strings/numbers.h"
#include "absl/strings/str_join.h"
#include "client/cli/data/files.h"
#include "client/cli/management.h"
#include "client/cli/op_new.h"
#include "client/cli/print.h"
#include "nlohmann/json.hpp"
#include "shm/trusted_file.h"

namespace nnmux::cli {
namespace {

namespace fs = std::filesystem;

// One message carries them all.
constexpr uintmax_t kMostUploadBytes = uintmax_t{250} << 20;

struct Arguments {
  std::string name;
  std::vector<std::string> paths;
  std::string runtime;
  bool overrides = false;
  bool json = false;
};

std::string State(const Json& plugin) {
  return Cat(Text(plugin.at("state")), plugin.at("override") ? ", override" : "");
}

std::string WhereItRuns(const Json& op) {
  const std::string target = op.at("target");
  if (!op.at("problem").is_null())
    return Cat(target, ": cannot run here: ", Text(op.at("problem")));
  return target == "dsp" ? "dsp, simulated on this machine's CPU" : target;
}

std::string VendorRuntime(const Json& plugin) {
  return Cat("only in the ", Text(plugin.at("for")), " runtime, for its own models");
}

void PrintList(const Json& plugins) {
  if (plugins.empty()) return PrintLine("no plugins; 'nnmux op add' installs one");
  Table rows = {{"NAME", "STATE", "INTERFACE", "OPERATORS"}};
  for (const Json& plugin : plugins) {
    std::set<std::string> interfaces;
    std::set<std::string> names;
    for (const Json& op : plugin.at("operators")) {
      interfaces.insert(Text(op.at("interface")));
      names.insert(Text(op.at("name")));
    }
    rows.push_back(
        {plugin.at("name"), State(plugin), absl::StrJoin(interfaces, ", "),
         plugin.at("for").is_null() ? absl::StrJoin(names, ", ") : VendorRuntime(plugin)});
  }
  PrintTable(rows, "llll");
  for (const Json& plugin : plugins) {
    for (const Json& error : plugin.at("errors"))
      PrintLine(Cat("error in ", Text(plugin.at("name")), ": ", Text(error)));
  }
}

void PrintOperators(const Json& operators) {
  Table rows = {{"OPERATOR", "INTERFACE", "VERSION", "SHAPES FROM", "RUNS ON"}};
  std::set<std::string> notes;
  for (const Json& op : operators) {
    const std::string shapes = op.at("infers_shapes")          ? "the plugin"
                               : op.at("shape_rule").is_null() ? "the model"
                                                               : Text(op.at("shape_rule"));
    rows.push_back({op.at("name"), op.at("interface"), op.at("version"), shapes, WhereItRuns(op)});
    for (const Json& note : op.at("notes"))
      notes.insert(Cat(Text(op.at("name")), ": ", Text(note)));
  }
  PrintLine("");
  PrintTable(rows, "lllll");
  for (const std::string& note : notes) PrintLine(note);
}

void PrintPlugin(const Json& plugin) {
  Table rows = {{"name", plugin.at("name")}, {"state", State(plugin)}};
  for (const Json& error : plugin.at("errors")) rows.push_back({"error", error});
  if (!plugin.at("for").is_null()) rows.push_back({"runs", VendorRuntime(plugin)});
  for (const char* key : {"path", "digest"}) {
    if (!plugin.value(key, Json()).is_null()) rows.push_back({key, plugin.at(key)});
  }
  for (const Json& file : plugin.at("files")) {
    rows.push_back({file.at("name") == plugin.at("entry") ? "entry" : "file",
                    Cat(Text(file.at("name")), " (", Bytes(file.at("bytes")), ")")});
  }
  PrintTable(rows, "ll");
  if (!plugin.at("operators").empty()) PrintOperators(plugin.at("operators"));
}

absl::Status Print(const std::string& answer, const Arguments& arguments) {
  const Json report = Json::parse(answer);
  if (arguments.json) {
    PrintJson(report);
  } else if (report.contains("plugins")) {
    PrintList(report.at("plugins"));
  } else {
    PrintPlugin(report);
  }
  return absl::OkStatus();
}

// Whoever ran sudo may install their own files.
absl::StatusOr<UniqueFd> OpenIfTrusted(const fs::path& path) {
  const char* const text = secure_getenv("SUDO_UID");
  uid_t caller = 0;
  if (text == nullptr || !absl::SimpleAtoi(text, &caller)) caller = 0;
  return OpenTrusted(path, caller);
}

// "a/b/" and "a/b/." are both "a/b".
fs::path Normal(const std::string& path) {
  const fs::path normal = fs::absolute(path).lexically_normal();
  return normal.has_filename() ? normal : normal.parent_path();
}

std::string NameOf(const fs::path& path) {
  return fs::is_directory(path) ? path.filename() : path.stem();
}

// Those that are named, those in folders that are, and the settings beside the first.
absl::StatusOr<std::set<fs::path>> FilesToUpload(const std::vector<std::string>& paths) {
  std::set<fs::path> files;
  for (const std::string& stated : paths) {
    NNMUX_RETURN_IF_ERROR(OpenIfTrusted(stated).status());
    if (!fs::is_directory(stated)) {
      files.insert(Normal(stated));
      continue;
    }
    for (const fs::directory_entry& entry : fs::directory_iterator(Normal(stated))) {
      if (!entry.is_directory() && !entry.path().filename().string().starts_with('.'))
        files.insert(entry.path());
    }
  }
  const fs::path first = Normal(paths[0]);
  const fs::path beside = first.parent_path() / (NameOf(first) + ".toml");
  const auto is_settings = [](const fs::path& file) { return file.extension() == ".toml"; };
  if (std::ranges::none_of(files, is_settings) && fs::exists(beside)) files.insert(beside);
  return files;
}

absl::Status Add(const Arguments& arguments) {
  NNMUX_ASSIGN_OR_RETURN(const std::set<fs::path> paths, FilesToUpload(arguments.paths));
  std::vector<std::pair<std::string, std::string>> contents;
  uintmax_t bytes = 0;
  for (const fs::path& path : paths) {
    NNMUX_ASSIGN_OR_RETURN(const UniqueFd fd, OpenIfTrusted(path));
    const std::string checked = Cat("/proc/self/fd/", fd.get());
    if (!fs::is_regular_file(checked))
      return Invalid(Quoted(path.string()), " is not a regular file");
    if (bytes += fs::file_size(checked); bytes > kMostUploadBytes) {
      return OverLimit("the files have more than ", Bytes(kMostUploadBytes),
                       "; copy them into the daemon's folder, and reload it");
    }
    absl::StatusOr<std::string> content = ReadFile(checked);
    NNMUX_RETURN_IF_ERROR(WithContext(content.status(), Quoted(path.string())));
    contents.emplace_back(path.filename(), *std::move(content));
  }
  std::vector<nnmux_plugin_file> files;
  files.reserve(contents.size());
  for (const auto& [name, content] : contents)
    files.push_back({name.c_str(), content.data(), content.size()});
  const nnmux_plugin_upload upload = {sizeof upload, files.data(), files.size(),
                                      arguments.runtime.c_str(), arguments.overrides ? 1 : 0};
  const std::string name =
      arguments.name.empty() ? NameOf(Normal(arguments.paths[0])) : arguments.name;
  return Print(ConnectAsAdministrator().ManageOps("add", name, &upload), arguments);
}

absl::Status List(const Arguments& arguments) {
  return Print(ConnectWithWidestView().ManageOps("list"), arguments);
}

absl::Status Show(const Arguments& arguments) {
  return Print(ConnectWithWidestView().ManageOps("show", arguments.name), arguments);
}

absl::Status Remove(const Arguments& arguments) {
  return Print(ConnectAsAdministrator().ManageOps("remove", arguments.name), arguments);
}

}  // namespace

void AddOpCommands(CLI::App& app, Action& action) {
  CLI::App* op = app.add_subcommand("op", "Manage the plugins that hold custom operators");
  op->require_subcommand(1);
  const auto arguments = std::make_shared<Arguments>();
  // It may come before the subcommand too.
  op->add_flag("--json", arguments->json, "Print one JSON object");
  const auto command = [&](const char* name, const char* help,
                           absl::Status (*run)(const Arguments&)) {
    CLI::App* added = op->add_subcommand(name, help);
    added->add_flag("--json", arguments->json, "Print one JSON object");
    added->callback([&action, run, arguments] { action = [=] { return run(*arguments); }; });
    return added;
  };

  CLI::App* add = command("add", "Install a plugin, or replace the one of that name", Add);
  add->add_option("FILE", arguments->paths, "Its library, several files, or a folder of them")
      ->required();
  add->add_option("--name", arguments->name, "The plugin's name [the first FILE's]")
      ->type_name("NAME");
  add->add_flag("--override", arguments->overrides,
                "Let it replace built-in operators and other plugins'");
  add->add_option("--for", arguments->runtime, "Store it unopened, for that vendor's runtime")
      ->type_name("RUNTIME")
      ->check(CLI::IsMember({"rknn", "snpe"}));
  CLI::App* create = op->add_subcommand("new", "Write a project for a native operator");
  create->add_option("NAME", arguments->name, "The operator's name, and the new folder's")
      ->required();
  create->callback(
      [&action, arguments] { action = [=] { return WriteOperatorProject(arguments->name); }; });
  command("list", "List the plugins", List);
  for (CLI::App* named : {command("show", "Show a plugin's operators, and where they run", Show),
                          command("remove", "Delete a plugin; loaded models keep it", Remove)}) {
    named->add_option("NAME", arguments->name, "The plugin's name")->required();
  }
}

}  // namespace nnmux::cli
