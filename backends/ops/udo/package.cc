// Opens a UDO package: a registration library with its implementations, or one DSP library alone.
#include "backends/ops/library.h"
#include "backends/ops/udo/operator.h"

namespace nnmux::ops {
namespace udo {
namespace {

class PackageOpener {
 public:
  PackageOpener(const PackageFolder& package, const ModuleEnvironment& environment,
                Settings settings)
      : package_(package), environment_(environment), settings_(std::move(settings)) {}

  absl::Status OpenRegistered(vendor::Library entry) {
    NNMUX_ASSIGN_OR_RETURN(registration_, Registration::Open(std::move(entry), settings_));
    // The most exact comes first: the GPU has half floats, and the DSP 8 bits.
    for (const SnpeUdo_CoreType_t type :
         {SNPE_UDO_CORETYPE_CPU, SNPE_UDO_CORETYPE_GPU, SNPE_UDO_CORETYPE_DSP}) {
      const auto is_wanted = [&](const RegisteredOperator& it) {
        return (it.cores & settings_.For(it.type).cores & type) != 0;
      };
      const std::vector<RegisteredOperator>& all = registration_->operators;
      if (std::none_of(all.begin(), all.end(), is_wanted)) continue;
      const std::unique_ptr<Core> core = MakeCore(type);
      const auto file = registration_->libraries.find(type);
      const absl::StatusOr<std::shared_ptr<Implementation>> library =
          file != registration_->libraries.end()
              ? OpenImplementation(file->second, type, *core)
              : Invalid("the registration library names no implementation for this core");
      for (const RegisteredOperator& registered : all) {
        if (is_wanted(registered)) Add(registered, type, *core, library);
      }
    }
    return absl::OkStatus();
  }

  absl::Status OpenLoneDsp(const vendor::Library& entry) {
    const auto has_package = [&](const OperatorSettings& it) {
      return entry.Find<void>(it.function_package.c_str()) != nullptr;
    };
    if (entry.Find<void>(Implementation::kQuery) == nullptr && !has_package(settings_.common) &&
        std::none_of(settings_.operators.begin(), settings_.operators.end(),
                     [&](const auto& it) { return has_package(it.second); })) {
      return Invalid(package_.entry, " lacks ", Implementation::kQuery,
                     ", so it is no DSP library; a UDO library for the CPU or the GPU goes in a "
                     "folder with its registration library");
    }
    const std::unique_ptr<Core> core = DspCore();
    NNMUX_ASSIGN_OR_RETURN(const std::shared_ptr<Implementation> library,
                           OpenImplementation(package_.entry, SNPE_UDO_CORETYPE_DSP, *core));
    for (const std::string& type : library->operators) {
      NNMUX_RETURN_IF_ERROR(library->FindFunctions(settings_.For(type).function_package).status());
      Add({type}, SNPE_UDO_CORETYPE_DSP, *core, library);
    }
    return absl::OkStatus();
  }

  absl::StatusOr<HostedOperators> Finish() {
    for (const auto& entry : settings_.operators) {
      const auto is_it = [&](const auto& hosted) { return hosted->facts.name == entry.first; };
      if (std::none_of(operators_.begin(), operators_.end(), is_it)) {
        return Invalid(package_.name, ".toml has settings for ", Quoted(entry.first),
                       ", but the package has no such operator, or none for that core");
      }
    }
    if (operators_.empty()) return Invalid("the package has no operator, or none for that core");
    return std::move(operators_);
  }

 private:
  std::unique_ptr<Core> MakeCore(SnpeUdo_CoreType_t type) const {
    if (type == SNPE_UDO_CORETYPE_GPU) return GpuCore(environment_);
    return type == SNPE_UDO_CORETYPE_CPU ? CpuCore() : DspCore();
  }

  absl::StatusOr<std::shared_ptr<Implementation>> OpenImplementation(const std::string& file,
                                                                     SnpeUdo_CoreType_t type,
                                                                     Core& core) const {
    NNMUX_ASSIGN_OR_RETURN(vendor::Library loaded, LoadLibrary(Cat(package_.folder, "/", file)));
    auto library = std::make_shared<Implementation>(std::move(loaded), type);
    NNMUX_RETURN_IF_ERROR(library->Resolve());
    NNMUX_RETURN_IF_ERROR(WithContext(core.Initialise(*library, settings_), file));
    NNMUX_RETURN_IF_ERROR(WithContext(library->ReadInfo(), file));
    return library;
  }

  // A core whose library is missing or broken leaves the package's other cores usable.
  void Add(const RegisteredOperator& registered, SnpeUdo_CoreType_t type, const Core& core,
           const absl::StatusOr<std::shared_ptr<Implementation>>& library) {
    OperatorParts parts{registration_, registered, settings_.For(registered.type)};
    const absl::Status status = [&]() -> absl::Status {
      NNMUX_RETURN_IF_ERROR(library.status());
      const std::vector<std::string>& types = (*library)->operators;
      if (std::find(types.begin(), types.end(), registered.type) == types.end()) {
        return Invalid("SnpeUdo_getImpInfo does not list it");
      }
      NNMUX_ASSIGN_OR_RETURN(parts.functions,
                             (*library)->FindFunctions(parts.settings.function_package));
      parts.library = *library;
      return absl::OkStatus();
    }();
    PluginOperator& facts = operators_.emplace_back(core.MakeOperator(std::move(parts)))->facts;
    const SnpeUdo_LibVersion_t& version =
        library.ok() ? (*library)->version : registration_->version;
    facts.name = registered.type;
    facts.interface = "udo";
    facts.target = CoreName(type);
    facts.version = ToString(version.libVersion);
    facts.problem = std::string(status.message());
    facts.notes.push_back(Cat("UDO API ", ToString(version.apiVersion)));
  }

  const PackageFolder& package_;
  const ModuleEnvironment& environment_;
  const Settings settings_;
  std::shared_ptr<const Registration> registration_;
  HostedOperators operators_;
};

}  // namespace
}  // namespace udo

absl::StatusOr<HostedOperators> OpenUdo(const PackageFolder& package,
                                        const ModuleEnvironment& environment) {
  NNMUX_ASSIGN_OR_RETURN(const Symbols symbols, ReadExports(EntryPath(package)));
  const auto exports = [&](const char* symbol) { return symbols.contains(symbol); };
  const bool registers = exports("SnpeUdo_initRegLibrary") || exports("SnpeUdo_getRegInfo");
  if (!registers && !exports("SnpeUdo_initImplLibrary") && !exports("SnpeUdo_getImpInfo")) {
    return absl::NotFoundError("it exports no function of SNPE's UDO interface");
  }
  NNMUX_ASSIGN_OR_RETURN(udo::Settings settings, udo::Settings::Load(package));
  NNMUX_ASSIGN_OR_RETURN(const vendor::Library entry, LoadLibrary(EntryPath(package)));
  udo::PackageOpener opener(package, environment, std::move(settings));
  NNMUX_RETURN_IF_ERROR(registers ? opener.OpenRegistered(entry) : opener.OpenLoneDsp(entry));
  return opener.Finish();
}

}  // namespace nnmux::ops
