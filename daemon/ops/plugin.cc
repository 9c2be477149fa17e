#include "daemon/ops/plugin.h"

#include <algorithm>

#include "absl/strings/ascii.h"
#include "daemon/config/toml_table.h"
#include "daemon/workers/digest.h"
#include "graph/shape_rule.h"

namespace nnmux {
namespace {

constexpr size_t kLongestName = 100;
constexpr size_t kLongestFileName = 200;
constexpr size_t kLargestSettings = size_t{1} << 20;

void ReadRule(const TomlTable& shapes, const std::string& op, std::string& rule) {
  if (shapes.IsText(op)) {
    shapes.String(op, rule);
  } else {
    shapes.Skip(op);
    return shapes.Refuse(op, R"(a rule in quotes, such as "input0" or "[input0[0], 10]")");
  }
  const absl::Status status = ShapeRule::Parse(rule).status();
  if (!status.ok()) shapes.Refuse(op, Cat("a shape rule (", status.message(), ")"));
}

std::vector<std::string> NamesEndingIn(const PluginFiles& files, std::string_view ending) {
  std::vector<std::string> names;
  for (const auto& [name, file] : files) {
    if (name.ends_with(ending)) names.push_back(name);
  }
  return names;
}

absl::StatusOr<std::string> ChooseEntry(const Plugin& plugin, const PluginFiles& files) {
  if (const std::string& stated = plugin.settings.entry; !stated.empty()) {
    if (files.contains(stated)) return stated;
    return Invalid("its entry, ", Quoted(stated), ", is not among its files");
  }
  const std::vector<std::string> libraries = NamesEndingIn(files, ".so");
  if (libraries.empty()) return Invalid("none of its files is a library whose name ends in .so");
  if (libraries.size() == 1) return libraries[0];
  if (files.contains(plugin.name + ".so")) return plugin.name + ".so";
  // That is how a UDO package's registration library is named.
  const std::vector<std::string> registrations = NamesEndingIn(files, "Reg.so");
  if (registrations.size() == 1) return registrations[0];
  return Invalid("it has several libraries; name the one to open first in ", Printable(plugin.name),
                 ".toml, such as: entry = \"", Printable(libraries[0]), "\"");
}

}  // namespace

absl::StatusOr<PluginSettings> PluginSettings::Parse(std::string_view text,
                                                     const std::string& label) {
  NNMUX_ASSIGN_OR_RETURN(const TomlTable file, TomlTable::Parse(text, label));
  PluginSettings settings;
  file.Bool("override", settings.overrides);
  file.Bool("raw_options", settings.raw_options);
  file.Text("for", R"("rknn" or "snpe")", [&](const std::string& runtime) {
    settings.runtime = runtime;
    return runtime == "rknn" || runtime == "snpe";
  });
  file.String("entry", settings.entry);
  file.String("domain", settings.domain);
  const TomlTable shapes = file.Table("shapes");
  for (const std::string& op : shapes.Keys()) ReadRule(shapes, op, settings.shapes[op]);
  file.Skip("udo");  // The worker reads it.
  NNMUX_RETURN_IF_ERROR(file.Finish());
  return settings;
}

absl::StatusOr<std::string> GatherSettings(const std::string& name, PluginFiles& files) {
  const std::string own = name + ".toml";
  if (!files.contains(own)) {
    const std::vector<std::string> others = NamesEndingIn(files, ".toml");
    if (others.empty()) return "";
    if (others.size() > 1)
      return Invalid("it has several .toml files; name the one with its settings ", Quoted(own));
    auto entry = files.extract(others[0]);
    entry.key() = own;
    files.insert(std::move(entry));
  }
  const SealedFile& file = files.at(own);
  if (file.size() > kLargestSettings) return Invalid(Quoted(own), " is larger than 1 MiB");
  NNMUX_ASSIGN_OR_RETURN(const Mapping text, file.Map());
  return std::string(AsText(text.bytes()));
}

absl::StatusOr<Plugin> Plugin::Of(const std::string& name, PluginFiles files) {
  NNMUX_RETURN_IF_ERROR(CheckPluginName(name));
  Plugin plugin{name};
  NNMUX_ASSIGN_OR_RETURN(const std::string text, GatherSettings(name, files));
  NNMUX_ASSIGN_OR_RETURN(plugin.settings, PluginSettings::Parse(text, name + ".toml"));
  Package package{name, DigestOf({name})};
  NNMUX_ASSIGN_OR_RETURN(package.entry, ChooseEntry(plugin, files));
  for (const auto& [file_name, file] : files) {
    NNMUX_ASSIGN_OR_RETURN(const Mapping content, file.Map());
    package.digest = DigestOf({package.digest, file_name, AsText(content.bytes())});
  }
  package.files = std::move(files);
  plugin.package = std::make_shared<const Package>(std::move(package));
  return plugin;
}

Plugin Plugin::Broken(std::string name, absl::Status problem) {
  return {.name = std::move(name), .facts = ReadyFacts(std::move(problem))};
}

bool Plugin::IsOpening() const {
  return facts.wait_for(std::chrono::seconds(0)) != std::future_status::ready;
}

std::span<const PluginOperator> Plugin::operators() const {
  if (IsOpening() || !facts.get().ok()) return {};
  return *facts.get();
}

std::string Plugin::NameOf(const PluginOperator& op) const {
  const bool stays = settings.domain.empty() || WithoutDomain(op.name) != op.name;
  return stays ? op.name : Cat(settings.domain, "::", op.name);
}

std::string Plugin::RuleOf(const PluginOperator& op) const {
  for (const std::string& key : {NameOf(op), std::string(WithoutDomain(op.name))}) {
    if (const auto rule = settings.shapes.find(key); rule != settings.shapes.end())
      return rule->second;
  }
  return "";
}

std::shared_future<PluginFacts> ReadyFacts(PluginFacts facts) {
  std::promise<PluginFacts> promise;
  promise.set_value(std::move(facts));
  return promise.get_future();
}

std::string_view WithoutDomain(std::string_view op) {
  const size_t end = op.rfind("::");
  return end == std::string_view::npos ? op : op.substr(end + 2);
}

absl::Status CheckPluginName(std::string_view name) {
  const auto is_plain = [](char c) {
    return absl::ascii_isalnum(c) || std::string_view("_-+.").find(c) != std::string_view::npos;
  };
  if (name == kNoPlugin) return Invalid("the name ", Quoted(name), " is the file system's");
  if (!name.empty() && name.size() <= kLongestName && name[0] != '.' && !name.ends_with(".so") &&
      !name.ends_with(".toml") && std::ranges::all_of(name, is_plain)) {
    return absl::OkStatus();
  }
  return Invalid("the plugin's name is ", Quoted(name), "; expected up to ", kLongestName,
                 " letters, digits and _-+. with no dot first and no .so or .toml last");
}

absl::Status CheckPluginFileName(std::string_view name) {
  if (!name.empty() && name.size() <= kLongestFileName && name[0] != '.' &&
      name.find('/') == std::string_view::npos && Printable(name) == name) {
    return absl::OkStatus();
  }
  return Invalid("a file's name is ", Quoted(name), "; expected up to ", kLongestFileName,
                 " printable characters, with no folder and no dot first");
}

}  // namespace nnmux
