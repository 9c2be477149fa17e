#pragma once

#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "absl/functional/function_ref.h"
#include "backends/placement.h"
#include "daemon/devices/vendor_format.h"
#include "daemon/scheduler/scheduler.h"
#include "graph/import/import.h"

namespace nnmux {

class Workers;

// A request for devices, as this machine can meet it.
struct DeviceChoice {
  // Equal for choices that compile a model alike, and may share it.
  std::string Key() const;
  // The same where the built-in kernels take the whole model, which all tenants may share.
  std::string KeyOnCpu() const;
  bool PrefersCpu() const { return contenders.empty() && backends[0] == "cpu"; }

  std::vector<std::string> backends;  // At least one, in order of preference.
  // For `auto`: accelerators, which go before those if they prove quicker for the model.
  std::vector<std::string> contenders;
  const VendorFormat* format = nullptr;  // The model's, once that is known to be a vendor's.
  bool is_auto = false;
  bool allow_fp16 = false;
  bool intermediates = false;
  std::string owner;               // As in Workers::Options.
  std::vector<std::string> notes;  // Why a device that was asked for is not among these.
};

struct PlacedModel : PlacedExecutable {
  Model model;  // Without its graph.
  // Compiles it the same way again, with no contest.
  DeviceChoice settled;
};

// Decides where models run, and compiles them there. Thread-safe.
class Devices {
 public:
  // Imports the model's files. May be called several times.
  using Importer = absl::FunctionRef<absl::StatusOr<Model>(ImportMode)>;

  Devices(const Backend& cpu, Workers& workers, OffloadPlanning offload);

  // `request` is a DeviceRequest's text. UNIMPLEMENTED if none of its devices is here. It takes
  // long the first time that it looks for one.
  absl::StatusOr<DeviceChoice> Choose(std::string_view request, std::string owner) const;

  // Of a model's files in several formats, `choice` prefers the one with the lowest rank. Null
  // stands for ONNX and TFLite. UNIMPLEMENTED if it cannot run that vendor's at all. Can take long.
  absl::StatusOr<size_t> Rank(const VendorFormat* format, const DeviceChoice& choice) const;

  // Takes long. A contest's runs are `payer`'s, who is null for the daemon itself.
  absl::StatusOr<PlacedModel> Compile(DeviceChoice choice, Importer import,
                                      std::shared_ptr<TimeAccount> payer) const;

 private:
  // The backends that are that kind of device, or have that name.
  absl::StatusOr<std::vector<std::string>> Find(const std::string& device) const;
  absl::StatusOr<PlacedModel> CompileWithoutContest(DeviceChoice choice, Importer import) const;
  absl::StatusOr<PlacedModel> CompileOnCpu(const DeviceChoice& choice, Importer import) const;
  absl::StatusOr<PlacedModel> CompileInParts(const DeviceChoice& choice, Importer import) const;
  absl::StatusOr<PlacedModel> CompileVendorModel(const DeviceChoice& choice, Importer import) const;
  // Hands the file to ONNX Runtime.
  absl::StatusOr<PlacedModel> CompileWhole(const DeviceChoice& choice, Importer import) const;
  absl::StatusOr<PlacedModel> CompileWithOnnxRuntime(const DeviceChoice& choice,
                                                     Importer import) const;

  const Backend& cpu_;
  Workers& workers_;
  const OffloadPlanning offload_;
  const std::shared_ptr<TimeAccount> own_time_ =
      std::make_shared<TimeAccount>(std::make_shared<TimeAccount>());
};

}  // namespace nnmux
