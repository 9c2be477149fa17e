// From the devices that a load asks for to the backends that this machine has.
#include <algorithm>

#include "absl/strings/str_join.h"
#include "daemon/devices/device_request.h"
#include "daemon/devices/devices.h"
#include "daemon/ops/op_registry.h"
#include "daemon/workers/workers.h"

namespace nnmux {
namespace {

void AddOnce(std::vector<std::string>& names, const std::string& name) {
  if (std::ranges::count(names, name) == 0) names.push_back(name);
}

// Those of one kind, or with none given, of any. No worker starts unless a device node is there.
std::vector<std::string> Accelerators(Workers& workers,
                                      std::optional<DeviceKind> kind = std::nullopt) {
  std::vector<std::string> names = workers.Names();
  std::erase_if(names, [&](const std::string& name) {
    if (name == kOpsBackend || !workers.MayHaveAccelerator(name)) return true;
    const absl::StatusOr<DeviceInfo> device = workers.Probe(name);
    return !device.ok() || device->kind == DeviceKind::kCpu ||
           device->kind != kind.value_or(device->kind);
  });
  return names;
}

}  // namespace

std::string DeviceChoice::Key() const {
  return Cat(absl::StrJoin(contenders, ","), "?", absl::StrJoin(backends, ","),
             is_auto ? ",auto" : "", allow_fp16 ? ":fp16" : "",
             intermediates ? ":intermediates" : "", plugins != nullptr ? plugins->Key() : "",
             " for ", owner);
}

std::string DeviceChoice::KeyOnCpu() const {
  return Cat(intermediates ? "cpu:intermediates" : "cpu",
             plugins != nullptr ? plugins->KeyOfOverrides() : "");
}

absl::StatusOr<std::vector<std::string>> Devices::Find(const std::string& device) const {
  if (device == "cpu" || device == "auto") return std::vector<std::string>{"cpu"};
  if (device == kOpsBackend) return Unsupported("plugins run wherever the device cpu does");
  if (device != "gpu" && device != "npu") {
    NNMUX_RETURN_IF_ERROR(workers_.Probe(device).status());
    return std::vector{device};
  }
  std::vector<std::string> names =
      Accelerators(workers_, device == "gpu" ? DeviceKind::kGpu : DeviceKind::kNpu);
  if (names.empty()) return Unsupported("no backend has found one (see 'nnmux doctor')");
  return names;
}

absl::StatusOr<DeviceChoice> Devices::Choose(std::string_view text, std::string owner) const {
  NNMUX_ASSIGN_OR_RETURN(const DeviceRequest request, DeviceRequest::Parse(text, workers_.Names()));
  DeviceChoice choice{.allow_fp16 = request.allow_fp16,
                      .intermediates = request.intermediates,
                      .owner = std::move(owner)};
  if (auto plugins = ops_.current(); !plugins->all().empty()) choice.plugins = std::move(plugins);
  for (const std::string& device : request.devices) {
    if (device == "auto" && choice.backends.empty()) choice.contenders = Accelerators(workers_);
    std::erase_if(choice.contenders, VendorFormat::OfBackend);  // They take no graphs.
    choice.is_auto |= device == "auto";
    const absl::StatusOr<std::vector<std::string>> names = Find(device);
    if (!names.ok()) {
      choice.notes.push_back(
          Cat("device ", Quoted(device), " is not available: ", names.status().message()));
      continue;
    }
    for (const std::string& name : *names) AddOnce(choice.backends, name);
  }
  if (choice.backends.empty()) return Unsupported(absl::StrJoin(choice.notes, "; "));
  return choice;
}

}  // namespace nnmux
