// The sub-plugins that have announced themselves, and the search for others.
#include <dlfcn.h>
#include <unistd.h>

#include <cstdarg>
#include <cstdio>
#include <cstdlib>
#include <map>
#include <mutex>
#include <vector>

#include "absl/strings/str_split.h"
#include "backends/nnstreamer/common/tensors_info.h"
#include "backends/nnstreamer/stand_in/exports.h"
#include "base/status.h"

namespace nnmux::nnstreamer {
namespace {

struct Entry {
  const nns_framework* framework;
  std::vector<std::pair<std::string, std::string>> properties;
};

struct Registry {
  std::mutex mutex;
  std::map<std::string, Entry> entries;
};

// Never destroyed, since sub-plugins withdraw in their destructors.
Registry& TheRegistry() {
  static auto* const registry = new Registry;
  return *registry;
}

// Null if the table lacks something that is required.
const char* NameOf(const nns_framework* framework) {
  if (framework == nullptr) return nullptr;
  if (NNS_API_OF(framework) == NNS_API_V0) {
    const nns_v0& v0 = framework->v0;
    const bool has_tensors = (v0.get_inputs && v0.get_outputs) || v0.set_inputs;
    return v0.invoke && has_tensors ? v0.name : nullptr;
  }
  if (NNS_API_OF(framework) != NNS_API_V1) return nullptr;
  const nns_v1& v1 = framework->v1;
  if (!v1.invoke || !v1.describe || !v1.tensors || !v1.handle_event) return nullptr;
  nns_properties properties{};
  Init(properties.inputs.info);
  Init(properties.outputs.info);
  nns_framework_info info{};
  return v1.describe(framework, &properties, nullptr, &info) == 0 ? info.name : nullptr;
}

const nns_framework* Registered(const std::string& name) {
  Registry& registry = TheRegistry();
  const std::lock_guard lock(registry.mutex);
  const auto entry = registry.entries.find(name);
  return entry == registry.entries.end() ? nullptr : entry->second.framework;
}

const nns_framework* Load(const std::string& name) {
  if (const nns_framework* const framework = Registered(name)) return framework;
  const char* const folders[] = {std::getenv("NNSTREAMER_FILTERS"), NNS_FILTERS_FOLDER};
  for (const char* const folder : folders) {
    if (folder == nullptr) continue;
    const std::string path = Cat(folder, "/libnnstreamer_filter_", name, ".so");
    if (access(path.c_str(), F_OK) != 0) continue;
    if (dlopen(path.c_str(), RTLD_NOW) == nullptr) std::fprintf(stderr, "%s\n", dlerror());
    break;
  }
  return Registered(name);
}

// The first that loads, of the names in a configuration value.
const nns_framework* LoadAnyOf(const char* group, const char* key) {
  const std::unique_ptr<char, decltype(&std::free)> names(
      nnsconf_get_custom_value_string(group, key), std::free);
  if (names == nullptr) return nullptr;
  for (const absl::string_view name :
       absl::StrSplit(names.get(), absl::ByAnyChar(" ,;"), absl::SkipEmpty())) {
    if (const nns_framework* const framework = Load(std::string(name))) return framework;
  }
  return nullptr;
}

}  // namespace

NNS_EXPORT int nnstreamer_filter_probe(nns_framework* framework) {
  constexpr const char* kReserved[] = {"any", "auto"};
  const char* const name = NameOf(framework);
  if (name == nullptr || PositionIn(kReserved, name)) return 0;
  Registry& registry = TheRegistry();
  const std::lock_guard lock(registry.mutex);
  return registry.entries.try_emplace(name, Entry{framework}).second;
}

NNS_EXPORT void nnstreamer_filter_exit(const char* name) {
  Registry& registry = TheRegistry();
  const std::lock_guard lock(registry.mutex);
  if (name != nullptr) registry.entries.erase(name);
}

NNS_EXPORT const nns_framework* nnstreamer_filter_find(const char* name) {
  if (name == nullptr) return nullptr;
  const nns_framework* framework = Load(name);
  if (framework == nullptr) framework = LoadAnyOf(name, "subplugin_priority");
  return framework != nullptr ? framework : LoadAnyOf("filter-aliases", name);
}

// Takes names and descriptions in turn, up to a null.
NNS_EXPORT void nnstreamer_filter_set_custom_property_desc(const char* framework, const char* name,
                                                           ...) {
  Registry& registry = TheRegistry();
  const std::lock_guard lock(registry.mutex);
  const auto entry = registry.entries.find(framework != nullptr ? framework : "");
  if (entry == registry.entries.end()) return;
  entry->second.properties.clear();
  va_list rest;
  va_start(rest, name);
  for (; name != nullptr; name = va_arg(rest, const char*)) {
    const char* const text = va_arg(rest, const char*);
    if (text == nullptr) break;
    entry->second.properties.emplace_back(name, text);
  }
  va_end(rest);
}

NNS_EXPORT void nnmux_visit_custom_properties(const char* framework,
                                              void (*visit)(const char*, const char*, void*),
                                              void* context) {
  Registry& registry = TheRegistry();
  const std::lock_guard lock(registry.mutex);
  const auto entry = registry.entries.find(framework);
  if (entry == registry.entries.end()) return;
  for (const auto& [name, text] : entry->second.properties)
    visit(name.c_str(), text.c_str(), context);
}

NNS_EXPORT void nnstreamer_filter_dispatch_output_async(nns_properties* properties,
                                                        nns_memory* outputs) {
  if (properties == nullptr || outputs == nullptr || properties->deliver == nullptr) return;
  properties->deliver(outputs, &properties->outputs.info, properties->deliver_context);
}

}  // namespace nnmux::nnstreamer
