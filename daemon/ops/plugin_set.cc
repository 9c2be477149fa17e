#include "daemon/ops/plugin_set.h"

#include <algorithm>

#include "graph/operator.h"

namespace nnmux {
namespace {

using namespace std::chrono_literals;

// A sound plugin opens in some tens of milliseconds, or a second if it starts an OpenCL driver.
constexpr auto kUsualOpening = 2s;
constexpr auto kOpeningCheck = 10ms;

enum class Closeness { kNone, kInAnotherDomain, kExact };

Closeness Compare(const Plugin& plugin, const PluginOperator& op, const PluginQuery& query) {
  if (WithoutDomain(op.name) != WithoutDomain(query.type)) return Closeness::kNone;
  const std::string name = plugin.NameOf(op);
  const std::string_view domain = query.domain.value_or("");
  if (name == Cat(domain, domain.empty() ? "" : "::", query.type)) return Closeness::kExact;
  // TFLite and the vendors' interfaces know no domains.
  const bool ignores_domain = query.domain ? op.interface != "native" && name == query.type
                                           : WithoutDomain(name) == query.type;
  return ignores_domain ? Closeness::kInAnotherDomain : Closeness::kNone;
}

std::string ClashWithBuiltin(const Plugin& plugin, const std::string& op) {
  return Cat(Quoted(op), " is a built-in operator; to replace that, add plugin ",
             Quoted(plugin.name), " with --override, or put 'override = true' in ", plugin.name,
             ".toml; to keep both, give the plugin a 'domain' there");
}

std::string Clash(const Plugin& one, const Plugin& other, std::string_view op) {
  return Cat("plugins ", Quoted(one.name), " and ", Quoted(other.name), " both ",
             one.settings.overrides ? "override " : "have ", Quoted(op), "; remove one",
             one.settings.overrides ? "" : ", or mark one as an override");
}

// The operator's targets must all infer shapes, since any may come to run the node.
PluginOffer OfferOf(const Plugin& plugin, const PluginOperator& op) {
  PluginOffer offer{plugin.name, op.name, true, op.output_types, plugin.RuleOf(op)};
  offer.raw_options = plugin.settings.raw_options;
  for (const PluginOperator& target : plugin.operators())
    offer.infers_shapes &= target.name != op.name || target.infers_shapes != 0;
  return offer;
}

}  // namespace

PluginSet::PluginSet(std::vector<Plugin> plugins) : plugins_(std::move(plugins)) {
  std::ranges::sort(plugins_, {}, &Plugin::name);
}

const Plugin* PluginSet::Find(std::string_view name) const {
  const auto found = std::ranges::find(plugins_, name, &Plugin::name);
  return found != plugins_.end() ? &*found : nullptr;
}

PluginSet PluginSet::With(Plugin plugin) const {
  std::vector<Plugin> plugins = Without(plugin.name).plugins_;
  plugins.push_back(std::move(plugin));
  return PluginSet(std::move(plugins));
}

PluginSet PluginSet::Without(std::string_view name) const {
  PluginSet rest = *this;
  std::erase_if(rest.plugins_, [&](const Plugin& plugin) { return plugin.name == name; });
  return rest;
}

PluginSet PluginSet::Narrowed(const std::set<std::string>& names) const {
  PluginSet rest = *this;
  std::erase_if(rest.plugins_, [&](const Plugin& plugin) {
    return plugin.settings.runtime.empty() && !names.contains(plugin.name);
  });
  return rest;
}

std::string PluginSet::KeyOf(bool only_overrides) const {
  std::string key;
  for (const Plugin& plugin : plugins_) {
    if (plugin.package != nullptr && (plugin.settings.overrides || !only_overrides))
      key += Cat(" ", plugin.package->digest, "/", plugin.failed_openings);
  }
  return key;
}

Packages PluginSet::StoredFor(std::string_view backend) const {
  Packages packages;
  for (const Plugin& plugin : plugins_) {
    if (plugin.settings.runtime == backend) packages.push_back(plugin.package);
  }
  return packages;
}

std::vector<PluginSet::Match> PluginSet::Matches(const PluginQuery& query, bool overriding) const {
  std::vector<Match> matches;
  Closeness closest = Closeness::kInAnotherDomain;
  for (const Plugin& plugin : plugins_) {
    if (plugin.settings.overrides != overriding) continue;
    if (overriding) plugin.facts.wait();
    for (const PluginOperator& op : plugin.operators()) {
      const Closeness closeness = Compare(plugin, op, query);
      if (closeness < closest) continue;
      if (std::exchange(closest, closeness) != closeness) matches.clear();
      if (matches.empty() || matches.back().plugin != &plugin) matches.push_back({&plugin, &op});
    }
  }
  return matches;
}

absl::StatusOr<std::optional<PluginOffer>> PluginSet::Resolve(const PluginQuery& query) const {
  std::vector<Match> matches = Matches(query, /*overriding=*/true);
  if (matches.empty() && query.is_defined) return std::nullopt;
  while (matches.empty()) {
    AwaitBriefly();
    const auto opening = std::ranges::find_if(plugins_, &Plugin::IsOpening);
    matches = Matches(query, /*overriding=*/false);
    if (!matches.empty()) break;
    if (opening == plugins_.end()) return std::nullopt;
    opening->facts.wait_for(kOpeningCheck);
  }
  const auto [plugin, op] = matches[0];
  const std::string name = plugin->NameOf(*op);
  if (matches.size() > 1)
    return absl::FailedPreconditionError(Clash(*plugin, *matches[1].plugin, query.type));
  if (!plugin->settings.overrides && FindOperator(name) != nullptr)
    return absl::FailedPreconditionError(ClashWithBuiltin(*plugin, name));
  return OfferOf(*plugin, *op);
}

void PluginSet::AwaitBriefly() const {
  for (const Plugin& plugin : plugins_) plugin.facts.wait_until(plugin.opened_at + kUsualOpening);
}

std::vector<std::string> PluginSet::Conflicts(const Plugin& plugin) const {
  std::vector<std::string> conflicts;
  std::set<std::string, std::less<>> names;
  std::set<std::string, std::less<>> short_names;
  for (const PluginOperator& op : plugin.operators()) {
    names.insert(plugin.NameOf(op));
    short_names.emplace(WithoutDomain(op.name));
  }
  for (const std::string& name : names) {
    if (!plugin.settings.overrides && FindOperator(name) != nullptr)
      conflicts.push_back(ClashWithBuiltin(plugin, name));
    for (const Plugin& other : plugins_) {
      const auto is_same = [&](const PluginOperator& op) { return other.NameOf(op) == name; };
      if (other.name != plugin.name && other.settings.overrides == plugin.settings.overrides &&
          std::ranges::any_of(other.operators(), is_same)) {
        conflicts.push_back(Clash(plugin, other, name));
      }
    }
  }
  for (const auto& [op, rule] : plugin.settings.shapes) {
    if (names.empty() || names.contains(op) || short_names.contains(op)) continue;
    conflicts.push_back(Cat(plugin.name, ".toml has a shape rule for ", Quoted(op),
                            ", expected one of the plugin's operators, such as ",
                            Quoted(*names.begin())));
  }
  return conflicts;
}

}  // namespace nnmux
