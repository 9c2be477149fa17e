#include "backends/nnstreamer/runtime.h"

#include <unistd.h>

#include <algorithm>
#include <filesystem>

#include "backends/nnstreamer/custom_filters.h"

namespace nnmux::nnstreamer {
namespace {

constexpr char kStandIn[] = "stand-in";

// Sub-plugins find it by its SONAME once it is loaded. Those that were not linked against it need
// its symbols to be global.
absl::StatusOr<vendor::Library> Load(const std::string& name) {
  return vendor::Library::Open({&name, 1}, RTLD_GLOBAL);
}

std::string StandInPath() {
  Dl_info module{};
  dladdr(kStandIn, &module);
  return std::filesystem::path(module.dli_fname).parent_path() / "nnstreamer" / NNS_LIBRARY;
}

}  // namespace

absl::StatusOr<std::unique_ptr<Runtime>> Runtime::Open(const ModuleEnvironment& environment) {
  std::string chosen;
  for (const auto& [key, value] : environment.settings) {
    if (key != "library") return Invalid("unknown setting ", Quoted(key), "; expected 'library'");
    chosen = value;
  }
  std::vector<std::string> notes;
  bool is_stand_in = chosen == kStandIn;
  absl::StatusOr<vendor::Library> library;
  if (!is_stand_in) library = Load(chosen.empty() ? NNS_LIBRARY : chosen);
  if (!library.ok() && chosen.empty()) {
    notes.push_back(Cat("NNStreamer was not found: ", library.status().message()));
    is_stand_in = true;
  }
  if (is_stand_in) library = Load(StandInPath());
  NNMUX_RETURN_IF_ERROR(library.status());

  std::unique_ptr<Runtime> runtime(new Runtime(*std::move(library), is_stand_in));
  void (*fetch_version)(unsigned*, unsigned*, unsigned*) = nullptr;
  runtime->library_.Require("nnstreamer_version_fetch", fetch_version);
  runtime->library_.Require("nnstreamer_filter_find", runtime->find_);
  NNMUX_RETURN_IF_ERROR(runtime->library_.Finish());
  unsigned major = 0, minor = 0, micro = 0;
  fetch_version(&major, &minor, &micro);
  const std::string version = Cat(major, ".", minor, ".", micro);
  const std::string& path = runtime->library_.path();
  if (!NNS_VERSION_IS_SUPPORTED(major, minor)) {
    return absl::UnavailableError(
        Cat(path, " is NNStreamer ", version, ", but 2.4 or a later 2.x is needed"));
  }
  notes.push_back(is_stand_in ? Cat("using ", path, ", which cannot host C++ sub-plugins")
                              : Cat("using ", path));
  notes.emplace_back("no sub-plugin for an accelerator has yet run on hardware");
  runtime->device_ = {.kind = DeviceKind::kCpu,
                      .name = is_stand_in ? "nnmux's stand-in for NNStreamer" : "NNStreamer",
                      .runtime_version = version,
                      .sharing = Sharing::kByThreads,
                      .notes = std::move(notes)};
  return runtime;
}

absl::StatusOr<const nns_framework*> Runtime::Find(const std::string& name) const {
  if (name == kCustomFramework.v0.name) return &kCustomFramework;
  const std::lock_guard lock(mutex_);
  // A sub-plugin registers as it loads. One in `library_path` comes before NNStreamer's folders.
  const std::string file = Cat("libnnstreamer_filter_", name, ".so");
  const absl::Status nearby = vendor::Library::Open({&file, 1}).status();
  if (const nns_framework* const framework = find_(name.c_str())) return framework;

  const std::string installed = Cat(NNS_FILTERS_FOLDER "/", file);
  const absl::Status cause = nearby.ok() || access(installed.c_str(), F_OK) != 0
                                 ? nearby
                                 : vendor::Library::Open({&installed, 1}).status();
  const std::string error(cause.message());
  if (cause.ok()) {
    return Invalid(file, " did not register a complete sub-plugin named ", Quoted(name));
  }
  if (is_stand_in_ && error.find("tensor_filter_subplugin") != std::string::npos) {
    return Unsupported(file, " is a C++ sub-plugin, which needs NNStreamer's own " NNS_LIBRARY);
  }
  return absl::FailedPreconditionError(
      Cat("no sub-plugin ", Quoted(name), " could be loaded from the backend's library_path or ",
          is_stand_in_ ? NNS_FILTERS_FOLDER : "NNStreamer's folders", ": ", error));
}

Properties Runtime::CustomProperties(const std::string& name) const {
  const std::lock_guard lock(mutex_);
  struct Found {
    const char* (*text_of_quark)(uint32_t);
    Properties properties;
  } found{library_.Find<const char*(uint32_t)>("g_quark_to_string"), {}};

  using Visitor = void(const char* key, const char* text, void* context);
  using QuarkVisitor = void(uint32_t key, void* text, void* context);
  if (auto* const visit =
          library_.Find<void(const char*, Visitor*, void*)>("nnmux_visit_custom_properties")) {
    const auto add = [](const char* key, const char* text, void* context) {
      static_cast<Found*>(context)->properties.emplace_back(key, text);
    };
    visit(name.c_str(), add, &found);
  }
  auto* const list_of =
      library_.Find<void*(int, const char*)>("subplugin_get_custom_property_desc");
  auto* const for_each = library_.Find<void(void**, QuarkVisitor*, void*)>("g_datalist_foreach");
  if (list_of != nullptr && for_each != nullptr && found.text_of_quark != nullptr) {
    constexpr int kFilters = 0;  // Of the kinds of sub-plugin.
    void* list = list_of(kFilters, name.c_str());
    const auto add = [](uint32_t key, void* text, void* context) {
      Found& to = *static_cast<Found*>(context);
      to.properties.emplace_back(to.text_of_quark(key), static_cast<const char*>(text));
    };
    for_each(&list, add, &found);
  }
  std::ranges::sort(found.properties);
  return found.properties;
}

// NNStreamer makes its table when one of its own filter objects is given a key, and destroys it
// with the first such object that goes. So one is made, and kept.
absl::Status Runtime::PrepareSharedModels() const {
  const std::lock_guard lock(mutex_);
  if (is_stand_in_ || table_keeper_ != nullptr) return absl::OkStatus();
  auto* const type = library_.Find<size_t()>("g_tensor_filter_single_get_type");
  auto* const create = library_.Find<void*(size_t, const char*, ...)>("g_object_new");
  if (type == nullptr || create == nullptr) {
    return Unsupported(library_.path(),
                       " lacks g_tensor_filter_single_get_type, for shared models");
  }
  table_keeper_ = create(type(), "shared-tensor-filter-key", "nnmux", nullptr);
  return absl::OkStatus();
}

}  // namespace nnmux::nnstreamer
