#pragma once

#include <memory>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "absl/functional/function_ref.h"
#include "backends/placement.h"
#include "daemon/devices/vendor_format.h"
#include "daemon/scheduler/scheduler.h"
#include "daemon/workers/package.h"
#include "graph/import/import.h"

namespace nnmux {

class OpRegistry;
class PluginLoad;
class PluginSet;
class Workers;

// It takes what the built-in kernels lack, and whole files that nnmux cannot import.
inline constexpr char kOnnxRuntime[] = "onnxruntime";

// A request for devices, as this machine can meet it.
struct DeviceChoice {
  // Equal for choices that compile a model alike, and may share it.
  std::string Key() const;
  // The same where the built-in kernels take the whole model, which all tenants may share.
  std::string KeyOnCpu() const;
  bool PrefersCpu() const { return contenders.empty() && backends[0] == "cpu"; }
  // Those that are stored for a vendor's runtime.
  Packages PackagesFor(std::string_view backend) const;

  std::vector<std::string> backends;  // At least one, in order of preference.
  // For `auto`: accelerators, which go before those if they prove quicker for the model.
  std::vector<std::string> contenders;
  const VendorFormat* format = nullptr;  // The model's, once that is known to be a vendor's.
  bool is_auto = false;
  bool allow_fp16 = false;
  bool intermediates = false;
  std::string owner;                         // As in Workers::Options.
  std::vector<std::string> notes;            // Why a device that was asked for is not among these.
  std::shared_ptr<const PluginSet> plugins;  // Null if there are none.
  std::set<std::string> declined_nodes;      // By the plugins that override their operators.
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
  using Importer = absl::FunctionRef<absl::StatusOr<Model>(ImportOptions)>;

  Devices(const Backend& cpu, Workers& workers, const OpRegistry& ops, OffloadPlanning offload);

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
  absl::StatusOr<PlacedModel> CompileWithPlugins(DeviceChoice choice, Importer import) const;
  absl::StatusOr<PlacedModel> AttemptWithPlugins(DeviceChoice choice, Importer import,
                                                 PluginLoad& load) const;
  absl::StatusOr<PlacedModel> CompileWithoutPlugins(DeviceChoice choice, Importer import) const;
  absl::StatusOr<PlacedModel> CompileOnCpu(const DeviceChoice& choice, Importer import) const;
  absl::StatusOr<PlacedModel> CompileInParts(const DeviceChoice& choice, Importer import) const;
  // Among the choice's backends, and then `plugins` if that is not null.
  absl::StatusOr<PlacedModel> Divide(const DeviceChoice& choice, Model model,
                                     const Backend* plugins) const;
  absl::StatusOr<PlacedModel> CompileVendorModel(const DeviceChoice& choice, Importer import) const;
  // Hands the file to ONNX Runtime.
  absl::StatusOr<PlacedModel> CompileWhole(const DeviceChoice& choice, Importer import) const;
  absl::StatusOr<PlacedModel> CompileWithOnnxRuntime(const DeviceChoice& choice,
                                                     Importer import) const;

  const Backend& cpu_;
  Workers& workers_;
  const OpRegistry& ops_;
  const OffloadPlanning offload_;
  const std::shared_ptr<TimeAccount> own_time_ =
      std::make_shared<TimeAccount>(std::make_shared<TimeAccount>());
};

}  // namespace nnmux
