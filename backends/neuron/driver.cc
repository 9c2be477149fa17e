#include "backends/neuron/driver.h"

#include <algorithm>

#include "absl/strings/str_join.h"

namespace nnmux::neuron {
namespace {

bool IsMdla(const std::string& name) { return name.starts_with("mtk-mdla"); }

// Returns the names of those that it has added to `driver`.
absl::StatusOr<std::vector<std::string>> ChooseDevices(Driver& driver) {
  const std::vector<std::string>& wanted = driver.settings.accelerators;
  uint32_t count = 0;
  NNMUX_RETURN_IF_ERROR(NNMUX_NEURON_CALL(driver.api, Neuron_getDeviceCount, &count));
  std::vector<std::string> all;
  std::vector<std::string> chosen;
  for (uint32_t index = 0; index < count; ++index) {
    NeuronDevice* device = nullptr;
    const char* text = nullptr;
    NNMUX_RETURN_IF_ERROR(NNMUX_NEURON_CALL(driver.api, Neuron_getDevice, index, &device));
    NNMUX_RETURN_IF_ERROR(NNMUX_NEURON_CALL(driver.api, NeuronDevice_getName, device, &text));
    const std::string& name = all.emplace_back(text != nullptr ? text : "");
    if (wanted.empty() ? IsMdla(name) || name.starts_with("mtk-dsp")
                       : std::ranges::count(wanted, name) > 0) {
      driver.devices.push_back(device);
      chosen.push_back(name);
    }
  }
  const auto lacks = [&](std::string_view what) {
    return absl::UnavailableError(Cat(driver.api.path, " has no accelerator ", what, "; it lists ",
                                      all.empty() ? "none" : absl::StrJoin(all, ", ")));
  };
  for (const std::string& name : wanted) {
    if (std::ranges::count(all, name) == 0) return lacks(Quoted(name));
  }
  if (chosen.empty()) return lacks("named mtk-mdla or mtk-dsp");
  return chosen;
}

}  // namespace

absl::StatusOr<std::unique_ptr<Driver>> Driver::Open(const ModuleEnvironment& environment) {
  auto driver = std::make_unique<Driver>();
  NNMUX_ASSIGN_OR_RETURN(driver->settings, Settings::Parse(environment.settings));
  NNMUX_ASSIGN_OR_RETURN(driver->api, Api::Open(driver->settings.library));
  NNMUX_ASSIGN_OR_RETURN(const std::vector<std::string> names, ChooseDevices(*driver));
  const Api& api = driver->api;
  const std::string version =
      Cat(api.version.major, ".", api.version.minor, ".", api.version.patch);
  // Low latency, which is bit 0, came before the other hints.
  const bool has_hints = driver->settings.optimization > 1 ? api.version.IsAtLeast(4, 4)
                                                           : api.version.IsAtLeast(4, 3, 1);
  if ((!driver->settings.options.empty() &&
       api.NeuronCompilation_setOptimizationString == nullptr) ||
      (driver->settings.optimization != 0 &&
       (api.NeuronCompilation_setOptimizationHint == nullptr || !has_hints))) {
    return Invalid("Neuron ", version, " is too old for the setting options or optimization");
  }
  const bool has_fp32 = !std::ranges::all_of(names, IsMdla);
  driver->allows_fp16 = environment.allow_fp16;
  driver->takes_floats = has_fp32 || environment.allow_fp16;
  driver->cache = environment.cache;
  driver->allocators.UseHeap(driver->settings.dma_heap);

  driver->info = {
      .kind = DeviceKind::kNpu,
      .name = absl::StrJoin(names, ", "),
      .runtime_version = Cat("Neuron ", version),
      .sharing = Sharing::kWholeRuns,
      .cores = 1,
      .notes = {Cat("opened ", api.path),
                "this backend has not yet run on hardware, only on a simulated adapter"}};
  if (!has_fp32) driver->info.notes.emplace_back("it has no fp32, so float models need :fp16");
  if (const absl::Status pool = driver->AllocatePool(1).status(); !pool.ok()) {
    driver->info.notes.push_back(Cat("copied tensors are in private memory: ", pool.message()));
  }
  return driver;
}

absl::StatusOr<std::unique_ptr<Buffer>> Driver::AllocatePool(size_t bytes) const {
  using Kind = Allocators::Kind;
  if (settings.pool == Settings::kPrivate) return Unsupported("the setting pool says so");
  absl::StatusOr<std::unique_ptr<Buffer>> buffer = allocators.Allocate(bytes, Kind::kDmaHeap);
  if (buffer.ok() || settings.pool == Settings::kUncached) return buffer;
  absl::StatusOr<std::unique_ptr<Buffer>> second = allocators.Allocate(bytes, Kind::kUdmabuf);
  return second.ok() ? std::move(second) : std::move(buffer);
}

}  // namespace nnmux::neuron
