#include "backends/rknn/runtime.h"

#include <algorithm>
#include <fstream>

#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"

namespace nnmux::rknn {
namespace {

// The core mask has a bit for each.
constexpr int kMostCores = 3;

struct Settings {
  std::vector<std::string> libraries = {"librknnrt.so", "/usr/local/lib/librknnrt.so"};
  std::string device_tree = "/proc/device-tree/compatible";
  int cores = 0;  // As the chip has.
};

absl::StatusOr<Settings> ParseSettings(const std::map<std::string, std::string>& given) {
  Settings settings;
  for (const auto& [name, text] : given) {
    if (name == "library") {
      settings.libraries = {text};
    } else if (name == "device_tree") {
      settings.device_tree = text;
    } else if (name != "cores") {
      return Invalid("unknown setting ", Quoted(name), ", expected library, device_tree or cores");
    } else if (!absl::SimpleAtoi(text, &settings.cores) || settings.cores < 1 ||
               settings.cores > kMostCores) {
      return Invalid("setting cores is ", Quoted(text), ", expected 1 to ", kMostCores);
    }
  }
  return settings;
}

// Such as "RK3588", or empty. The board's names come first, and the chip's last.
std::string ChipName(const std::string& compatible) {
  constexpr std::string_view kMaker = "rockchip,";
  std::string chip;
  std::ifstream file(compatible);
  for (std::string entry; std::getline(file, entry, '\0');) {
    if (entry.starts_with(kMaker)) chip = absl::AsciiStrToUpper(entry.substr(kMaker.size()));
  }
  return chip;
}

int CoresOf(const std::string& chip) {
  if (chip.starts_with("RK3588")) return 3;
  return chip.starts_with("RK3576") ? 2 : 1;
}

// The runtime tells its version only to a context, which needs a model, but its file has it too.
std::string LibraryVersion(const std::string& path) {
  constexpr std::string_view kLabel = "librknnrt version: ";
  std::ifstream file(path, std::ios::binary);
  for (std::string text; std::getline(file, text, '\0');) {
    const size_t found = text.find(kLabel);
    if (found == std::string::npos) continue;
    text.erase(0, found + kLabel.size());
    if (absl::ascii_isdigit(text[0])) return text.substr(0, text.find_first_of(" \n"));
  }
  return "of unknown version";
}

std::string DriverVersion() {
  std::string version;
  return std::ifstream("/sys/module/rknpu/version") >> version ? version : "of unknown version";
}

absl::StatusOr<Plugin> LoadPlugin(const Runtime& runtime, const PackageFolder& package) {
  if (runtime.register_custom_ops == nullptr) {
    return Unsupported("custom operators need librknnrt 1.6 or later");
  }
  const std::string path = Cat(package.folder, "/", package.entry);
  NNMUX_ASSIGN_OR_RETURN(const vendor::Library library, vendor::Library::Open({&path, 1}));
  NNMUX_ASSIGN_OR_RETURN(Plugin plugin, Plugin::Read(library, package.folder));
  for (const Plugin& earlier : runtime.plugins) {
    if (earlier.name == plugin.name) return Invalid("another package has ", Quoted(plugin.name));
  }
  return plugin;
}

// One that is broken costs only the models that need it.
void LoadPlugins(const std::vector<PackageFolder>& packages, Runtime& runtime) {
  for (const PackageFolder& package : packages) {
    absl::StatusOr<Plugin> plugin = LoadPlugin(runtime, package);
    runtime.device.notes.push_back(Cat("package ", Quoted(package.name),
                                       plugin.ok()
                                           ? Cat(" has the operator ", Quoted(plugin->name))
                                           : Cat(" is left out: ", plugin.status().message())));
    if (plugin.ok()) runtime.plugins.push_back(*std::move(plugin));
  }
}

absl::Status FindFunctions(vendor::Library& library, Runtime& runtime) {
  library.Require("rknn_init", runtime.init);
  library.Require("rknn_destroy", runtime.destroy);
  library.Require("rknn_query", runtime.query);
  library.Require("rknn_run", runtime.run);
  library.Require("rknn_inputs_set", runtime.inputs_set);
  library.Require("rknn_outputs_get", runtime.outputs_get);
  library.Require("rknn_outputs_release", runtime.outputs_release);
  library.Require("rknn_create_mem", runtime.create_mem);
  library.Require("rknn_create_mem_from_fd", runtime.create_mem_from_fd);
  library.Require("rknn_destroy_mem", runtime.destroy_mem);
  library.Require("rknn_set_io_mem", runtime.set_io_mem);
  library.Optional("rknn_dup_context", runtime.dup_context);
  library.Optional("rknn_set_core_mask", runtime.set_core_mask);
  library.Optional("rknn_set_input_shapes", runtime.set_input_shapes);
  library.Optional("rknn_mem_sync", runtime.mem_sync);
  library.Optional("rknn_register_custom_ops", runtime.register_custom_ops);
  return library.Finish();
}

struct Meaning {
  absl::StatusCode code;
  const char* text;
};

Meaning MeaningOf(int code) {
  using enum absl::StatusCode;
  switch (code) {
    // clang-format off
    case -2: return {kUnavailable, "the NPU timed out"};
    case -3: return {kUnavailable, "the NPU is unavailable; check its driver, and that the daemon may open its device"};
    case -4: return {kResourceExhausted, "the NPU's memory ran out"};
    case -5: return {kInternal, "the runtime refused a parameter"};
    case -6: return {kInvalidArgument, "the model is damaged, or is from an RKNN-Toolkit2 newer than the runtime; update librknnrt.so, or convert it with the runtime's version"};
    case -7: return {kInternal, "the runtime refused the context"};
    case -8: return {kInvalidArgument, "the runtime refused an input"};
    case -9: return {kInternal, "the runtime refused an output"};
    case -10: return {kFailedPrecondition, "the runtime and the NPU's driver do not match; update the older one"};
    case -11: return {kFailedPrecondition, "the model was precompiled for another driver; convert it again"};
    case -12: return {kFailedPrecondition, "the driver lacks the model's optimisation level; convert it again"};
    case -13: return {kFailedPrecondition, "the model is for another chip; convert it with this one as target_platform"};
    default: return {kInternal, "it failed, and the daemon's log has the runtime's reason"};
      // clang-format on
  }
}

}  // namespace

absl::StatusOr<Runtime> Runtime::Open(const ModuleEnvironment& environment) {
  NNMUX_ASSIGN_OR_RETURN(const Settings settings, ParseSettings(environment.settings));
  // Global, for plugins that call the runtime and are not linked with it.
  absl::StatusOr<vendor::Library> library = vendor::Library::Open(settings.libraries, RTLD_GLOBAL);
  if (!library.ok()) {
    return absl::UnavailableError(
        Cat(library.status().message(),
            "; install librknnrt.so from RKNN-Toolkit2, or set library_path in [backends.rknn]"));
  }
  Runtime runtime;
  NNMUX_RETURN_IF_ERROR(FindFunctions(*library, runtime));

  const std::string chip = ChipName(settings.device_tree);
  const int cores = settings.cores > 0 ? settings.cores : CoresOf(chip);
  if (cores > 1) {
    library->Require("rknn_set_core_mask", runtime.set_core_mask);
    NNMUX_RETURN_IF_ERROR(library->Finish());
  }
  runtime.has_core_mask = runtime.set_core_mask != nullptr && std::max(cores, CoresOf(chip)) > 1;
  runtime.device = {.kind = DeviceKind::kNpu,
                    .name = Cat(chip.empty() ? "Rockchip" : chip, " NPU"),
                    .runtime_version = Cat("librknnrt ", LibraryVersion(library->path()),
                                           ", driver ", DriverVersion()),
                    .sharing = Sharing::kWholeRuns,
                    .cores = cores,
                    .notes = {Cat("opened ", library->path()),
                              "this backend has not yet run on hardware, only on a simulator"}};
  if (chip.empty() && settings.cores == 0) {
    runtime.device.notes.push_back(Cat(
        settings.device_tree, " names no Rockchip chip, so it uses one core; set settings.cores"));
  }
  LoadPlugins(environment.packages, runtime);
  return runtime;
}

absl::Status Runtime::Check(int code, std::string_view call) const {
  if (code >= 0) return absl::OkStatus();
  // A model that is too new gives the general code too.
  const bool may_be_too_new = code == -1 && call == "rknn_init";
  const Meaning meaning = MeaningOf(code);
  return {meaning.code, Cat(call, " returned ", code, ": ", meaning.text,
                            may_be_too_new ? "; the model may be from a newer RKNN-Toolkit2" : "",
                            " (", device.name, ", ", device.runtime_version, ")")};
}

}  // namespace nnmux::rknn
