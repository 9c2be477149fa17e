#include "backends/snpe/runtime.h"

#include <algorithm>

#include "backends/snpe/packages.h"

namespace nnmux::snpe {
namespace {

DeviceKind KindOf(Processor processor) {
  if (processor == Processor::kDsp || processor == Processor::kAip) return DeviceKind::kNpu;
  return processor == Processor::kCpu ? DeviceKind::kCpu : DeviceKind::kGpu;
}

}  // namespace

absl::StatusOr<std::unique_ptr<const Runtime>> Runtime::Open(const ModuleEnvironment& environment) {
  auto runtime = std::make_unique<Runtime>();
  NNMUX_ASSIGN_OR_RETURN(runtime->settings, Settings::Parse(environment.settings));
  const Settings& settings = runtime->settings;
  runtime->allow_fp16 = environment.allow_fp16;
  runtime->cache = environment.cache;
  runtime->platform_options =
      Cat("unsignedPD:", settings.unsigned_pd ? "ON" : "OFF",
          settings.platform_options.empty() ? "" : ";", settings.platform_options);

  ExposePackages(environment.packages);
  absl::StatusOr<Api> api = Api::Open(settings.library);
  if (!api.ok()) {
    const char* const folders = std::getenv("LD_LIBRARY_PATH");
    return absl::UnavailableError(Cat(
        api.status().message(), " (searched ", folders != nullptr ? folders : "",
        folders != nullptr ? " and " : "", "the system's folders); put the SDK's lib/ folder for ",
        "this board in library_path of [backends.snpe]"));
  }
  runtime->api = *std::move(api);
  const absl::StatusOr<std::vector<Processor>> order = runtime->Choose(settings.models.runtimes);
  if (!order.ok()) return absl::UnavailableError(order.status().message());

  DeviceInfo& device = runtime->device;
  device = {.kind = KindOf(order->front()),
            .name = Cat("Qualcomm SNPE (", Names(*order), ")"),
            .runtime_version = runtime->api.version,
            .sharing = Sharing::kWholeRuns,
            .notes = {Cat("library ", runtime->api.path),
                      runtime->api.maps_fds
                          ? "dma-bufs are mapped into the DSP"
                          : "this version cannot map dma-bufs, so SNPE copies every tensor"}};
  if (order->size() < settings.models.runtimes.size()) {
    device.notes.push_back(Cat("of the runtimes ", Names(settings.models.runtimes), ", only ",
                               Names(*order), " can be used"));
  }
  // One bad package must not stop the models that do not need it.
  for (const PackageFolder& package : environment.packages) {
    const absl::Status added = AddPackage(runtime->api, package);
    device.notes.push_back(
        Cat("UDO package ", Quoted(package.name), ": ", added.ok() ? "added" : added.message()));
    if (!added.ok()) runtime->package_errors.push_back(device.notes.back());
  }
  device.notes.emplace_back(
      "this backend has not yet run on hardware, only on a simulated runtime");
  return runtime;
}

absl::StatusOr<std::vector<Processor>> Runtime::Choose(std::span<const Processor> wanted) const {
  // The first check of the DSP also opens it, in a protection domain that cannot then be changed.
  const Check check = settings.unsigned_pd ? Check::kUnsignedPd : Check::kNormal;
  std::vector<Processor> order;
  const auto add = [&](Processor processor) {
    if (api.Util_IsRuntimeAvailableCheckOption(processor, check) == 0) return false;
    if (std::find(order.begin(), order.end(), processor) == order.end()) order.push_back(processor);
    return true;
  };
  for (const Processor processor : wanted) {
    if (processor == Processor::kGpu && allow_fp16 && add(Processor::kGpuFloat16)) continue;
    add(processor);
  }
  api.ErrorCode_clearLastErrorCode();
  if (!order.empty()) return order;
  return absl::FailedPreconditionError(
      Cat("SNPE ", Printable(api.version), " at ", api.path, " can use none of the runtimes ",
          Names(wanted), "; the DSP needs the SDK's skeleton libraries in ADSP_LIBRARY_PATH"));
}

}  // namespace nnmux::snpe
