#include "backends/ops/catalogue.h"

#include <algorithm>
#include <array>

#include "backends/ops/guarded.h"
#include "backends/ops/library.h"

namespace nnmux::ops {
namespace {

constexpr std::array kInterfaces = {
    OpenNative,
    OpenRknn,
    OpenUdo,
};

absl::Status CheckSettings(const std::map<std::string, std::string>& settings) {
  for (const auto& [name, value] : settings) {
    if (name == "prefer") {
      if (value == "cpu" || value == "gpu" || value == "dsp") continue;
      return Invalid("setting prefer is ", Quoted(value), ", expected cpu, gpu or dsp");
    }
    if (name != "library" && name != "platform" && name != "device" && !name.starts_with("rknn_") &&
        !name.starts_with("udo_")) {
      return Invalid("unknown setting ", Quoted(name),
                     ", expected prefer, library, platform, device, rknn_... or udo_...");
    }
  }
  return absl::OkStatus();
}

absl::StatusOr<HostedOperators> OpenPackage(const PackageFolder& package,
                                            const ModuleEnvironment& environment) {
  NNMUX_RETURN_IF_ERROR(ReadExports(EntryPath(package)).status());
  for (const auto open : kInterfaces) {
    absl::StatusOr<HostedOperators> opened = Guarded([&] { return open(package, environment); });
    if (!absl::IsNotFound(opened.status())) return opened;
  }
  return Invalid(Quoted(package.entry),
                 " exports none of nnmux_get_op_plugin, get_rknn_custom_op and the SnpeUdo_ "
                 "functions; in C++, declare them extern \"C\"");
}

}  // namespace

absl::Status BoundNode::Named(const absl::Status& status) const {
  if (status.ok()) return status;
  return WithContext(status,
                     Cat("plugin ", Quoted(spec.package), ", ", NodeLabel(node->name, spec.op)));
}

absl::StatusOr<Catalogue> Catalogue::Open(const ModuleEnvironment& environment) {
  NNMUX_RETURN_IF_ERROR(CheckSettings(environment.settings));
  Catalogue catalogue;
  HostedOperators& all = catalogue.operators_;
  for (const PackageFolder& package : environment.packages) {
    absl::StatusOr<HostedOperators> opened = OpenPackage(package, environment);
    if (opened.ok() && opened->empty()) opened = Invalid("it has no operators");
    NNMUX_RETURN_IF_ERROR(WithContext(opened.status(), Cat("plugin ", Quoted(package.name))));
    for (std::unique_ptr<HostedOperator>& hosted : *opened) {
      hosted->facts.package = package.name;
      all.push_back(std::move(hosted));
    }
  }
  if (const auto prefer = environment.settings.find("prefer");
      prefer != environment.settings.end()) {
    std::stable_partition(all.begin(), all.end(), [&](const auto& hosted) {
      return hosted->facts.target == prefer->second;
    });
  }
  return catalogue;
}

std::vector<PluginOperator> Catalogue::List() const {
  std::vector<PluginOperator> list;
  list.reserve(operators_.size());
  for (const auto& hosted : operators_) list.push_back(hosted->facts);
  return list;
}

absl::StatusOr<BoundNode> Catalogue::Bind(const Node& node) const {
  std::optional<PluginNode> spec = PluginNode::Of(node);
  if (!spec) return Unsupported(node.Label(), " is not a plugin's");
  BoundNode bound{&node, *std::move(spec)};
  absl::Status refusal;
  absl::Status problem;
  for (const auto& hosted : operators_) {
    const PluginOperator& facts = hosted->facts;
    if (facts.package != bound.spec.package || facts.name != bound.spec.op) continue;
    if (!facts.problem.empty()) {
      problem.Update(Unsupported("its ", facts.target, " target cannot run: ", facts.problem));
      continue;
    }
    const absl::Status verdict = Guarded([&] { return hosted->Validate(node, bound.spec); });
    if (verdict.ok()) bound.targets.push_back(hosted.get());
    refusal.Update(verdict);
  }
  if (!bound.targets.empty()) return bound;
  refusal.Update(problem);
  refusal.Update(Unsupported("the plugin has no such operator"));
  return bound.Named(refusal);
}

}  // namespace nnmux::ops
