#include "backends/neuron/api.h"

#include <vector>

#include "backends/vendor/library.h"

namespace nnmux::neuron {

absl::Status Checked(int result, std::string_view call) {
  using enum absl::StatusCode;
  // From 6 on these are not NNAPI's numbers.
  static constexpr std::pair<std::string_view, absl::StatusCode> kResults[] = {
      {"NO_ERROR", kOk},
      {"OUT_OF_MEMORY", kResourceExhausted},
      {"INCOMPLETE", kInternal},
      {"UNEXPECTED_NULL", kInternal},
      {"BAD_DATA", kInternal},
      {"OP_FAILED", kInternal},
      {"UNMAPPABLE", kInternal},
      {"BAD_STATE", kInternal},
      {"BAD_VERSION", kFailedPrecondition},
      {"OUTPUT_INSUFFICIENT_SIZE", kInternal},
      {"UNAVAILABLE_DEVICE", kUnavailable},
      {"MISSED_DEADLINE_TRANSIENT", kDeadlineExceeded},
      {"MISSED_DEADLINE_PERSISTENT", kDeadlineExceeded},
      {"RESOURCE_EXHAUSTED_TRANSIENT", kResourceExhausted},
      {"RESOURCE_EXHAUSTED_PERSISTENT", kResourceExhausted},
      {"DEAD_OBJECT", kUnavailable}};
  if (result == 0) return absl::OkStatus();
  if (result < 0 || result >= std::ssize(kResults)) {
    return absl::InternalError(Cat(call, " failed with ", result));
  }
  return {kResults[result].second, Cat(call, " failed with NEURON_", kResults[result].first)};
}

absl::StatusOr<Api> Api::Open(const std::string& library) {
  std::vector<std::string> names = {
      "libneuronusdk_adapter.mtk.so", "libneuron_adapter_mgvi.so",
      "libneuron_adapter.so",         "libneuronusdk_adapter.9.mtk.so",
      "libneuronusdk_adapter.so",     "libneuronusdk_adapter.mtk.so.5"};
  if (!library.empty()) names = {library};
  NNMUX_ASSIGN_OR_RETURN(vendor::Library opened, vendor::Library::Open(names));
  Api api{.path = opened.path()};
  int (*get_version)(NeuronVersion*) = nullptr;
  opened.Require("Neuron_getVersion", get_version);
#define NNMUX_REQUIRE(function) opened.Require(#function, api.function)
  NNMUX_REQUIRE(Neuron_getDeviceCount);
  NNMUX_REQUIRE(Neuron_getDevice);
  NNMUX_REQUIRE(NeuronDevice_getName);
  NNMUX_REQUIRE(NeuronModel_create);
  NNMUX_REQUIRE(NeuronModel_addOperand);
  NNMUX_REQUIRE(NeuronModel_setOperandValue);
  NNMUX_REQUIRE(NeuronModel_setOperandSymmPerChannelQuantParams);
  NNMUX_REQUIRE(NeuronModel_addOperation);
  NNMUX_REQUIRE(NeuronModel_identifyInputsAndOutputs);
  NNMUX_REQUIRE(NeuronModel_relaxComputationFloat32toFloat16);
  NNMUX_REQUIRE(NeuronModel_finish);
  NNMUX_REQUIRE(NeuronModel_getSupportedOperationsForDevices);
  NNMUX_REQUIRE(NeuronModel_free);
  NNMUX_REQUIRE(NeuronCompilation_createForDevices);
  NNMUX_REQUIRE(NeuronCompilation_setPreference);
  NNMUX_REQUIRE(NeuronCompilation_setPriority);
  NNMUX_REQUIRE(NeuronCompilation_setCaching);
  NNMUX_REQUIRE(NeuronCompilation_finish);
  NNMUX_REQUIRE(NeuronCompilation_free);
  NNMUX_REQUIRE(NeuronMemory_createFromFd);
  NNMUX_REQUIRE(NeuronMemory_free);
  NNMUX_REQUIRE(NeuronExecution_create);
  NNMUX_REQUIRE(NeuronExecution_setInput);
  NNMUX_REQUIRE(NeuronExecution_setOutput);
  NNMUX_REQUIRE(NeuronExecution_setInputFromMemory);
  NNMUX_REQUIRE(NeuronExecution_setOutputFromMemory);
  NNMUX_REQUIRE(NeuronExecution_setBoostHint);
  NNMUX_REQUIRE(NeuronExecution_compute);
  NNMUX_REQUIRE(NeuronExecution_free);
#undef NNMUX_REQUIRE
  NNMUX_RETURN_IF_ERROR(opened.Finish());
  NNMUX_RETURN_IF_ERROR(Checked(get_version(&api.version), "Neuron_getVersion"));

  // A shim may export names that the runtime behind it lacks.
#define NNMUX_SINCE(function, ...)                                                           \
  api.function = api.version.IsAtLeast(__VA_ARGS__)                                          \
                     ? opened.Find<std::remove_pointer_t<decltype(api.function)>>(#function) \
                     : nullptr
  NNMUX_SINCE(Neuron_getL1MemorySizeKb, 4, 3);
  NNMUX_SINCE(NeuronCompilation_setL1MemorySizeKb, 4, 3);
  NNMUX_SINCE(NeuronCompilation_setOptimizationHint, 4, 3);
  NNMUX_SINCE(NeuronCompilation_setOptimizationString, 4, 6);
  NNMUX_SINCE(NeuronCompilation_getSupportedOperations, 7);
  NNMUX_SINCE(NeuronCompilation_getInputPaddedSize, 4, 2);
  NNMUX_SINCE(NeuronCompilation_getOutputPaddedSize, 4, 2);
  NNMUX_SINCE(NeuronCompilation_getInputPaddedDimensions, 4, 2);
  NNMUX_SINCE(NeuronCompilation_getOutputPaddedDimensions, 4, 2);
  NNMUX_SINCE(NeuronExecution_setCacheFlushHint, 5, 0, 1);
  NNMUX_SINCE(NeuronEvent_getSyncFenceFd, 5);
  NNMUX_SINCE(NeuronEvent_wait, 5);
  NNMUX_SINCE(NeuronEvent_free, 5);
  if (api.NeuronEvent_getSyncFenceFd != nullptr && api.NeuronEvent_wait != nullptr &&
      api.NeuronEvent_free != nullptr) {
    NNMUX_SINCE(NeuronExecution_startComputeWithDependencies, 5);
  }
#undef NNMUX_SINCE
  return api;
}

}  // namespace nnmux::neuron
