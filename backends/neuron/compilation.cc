#include "backends/neuron/compilation.h"

#include <algorithm>

#include "base/aligned_bytes.h"

namespace nnmux::neuron {
namespace {

absl::Status AddOperand(const Api& api, NeuronModel* model, int32_t index, const Operand& operand) {
  const std::vector<uint32_t> extents(operand.shape.begin(), operand.shape.end());
  const NeuronOperandType type{operand.code, static_cast<uint32_t>(extents.size()),
                               extents.empty() ? nullptr : extents.data(), operand.format.scale,
                               operand.format.zero_point};
  NNMUX_RETURN_IF_ERROR(NNMUX_NEURON_CALL(api, NeuronModel_addOperand, model, &type));
  if (operand.code == OperandCode::kTensorPerChannel) {
    const NeuronChannelScales scales{operand.channel_axis,
                                     static_cast<uint32_t>(operand.channel_scales.size()),
                                     operand.channel_scales.data()};
    NNMUX_RETURN_IF_ERROR(NNMUX_NEURON_CALL(api, NeuronModel_setOperandSymmPerChannelQuantParams,
                                            model, index, &scales));
  }
  if (!operand.constant) return absl::OkStatus();
  return NNMUX_NEURON_CALL(api, NeuronModel_setOperandValue, model, index, operand.constant->data(),
                           operand.byte_size());
}

absl::StatusOr<Owned<NeuronModel>> MakeModel(const Driver& driver, const Program& program) {
  const Api& api = driver.api;
  NeuronModel* model = nullptr;
  NNMUX_RETURN_IF_ERROR(NNMUX_NEURON_CALL(api, NeuronModel_create, &model));
  Owned<NeuronModel> owned(model, api.NeuronModel_free);
  for (int32_t index = 0; index < std::ssize(program.operands); ++index) {
    NNMUX_RETURN_IF_ERROR(AddOperand(api, model, index, program.operands[index]));
  }
  for (const Operation& operation : program.operations) {
    NNMUX_RETURN_IF_ERROR(WithContext(
        NNMUX_NEURON_CALL(api, NeuronModel_addOperation, model, operation.kind.code,
                          operation.inputs.size(), operation.inputs.data(), 1, &operation.output),
        operation.kind.name));
  }
  NNMUX_RETURN_IF_ERROR(NNMUX_NEURON_CALL(api, NeuronModel_identifyInputsAndOutputs, model,
                                          program.inputs.size(), program.inputs.data(),
                                          program.outputs.size(), program.outputs.data()));
  NNMUX_RETURN_IF_ERROR(NNMUX_NEURON_CALL(api, NeuronModel_relaxComputationFloat32toFloat16, model,
                                          driver.allows_fp16));
  NNMUX_RETURN_IF_ERROR(NNMUX_NEURON_CALL(api, NeuronModel_finish, model));
  return owned;
}

// With its options, and not yet finished. Naming the devices keeps the adapter from falling back to
// a CPU of its own.
absl::StatusOr<Owned<NeuronCompilation>> BeginCompilation(const Driver& driver,
                                                          NeuronModel* model) {
  const Api& api = driver.api;
  const Settings& settings = driver.settings;
  NeuronCompilation* made = nullptr;
  NNMUX_RETURN_IF_ERROR(NNMUX_NEURON_CALL(api, NeuronCompilation_createForDevices, model,
                                          driver.devices.data(), driver.devices.size(), &made));
  Owned<NeuronCompilation> owned(made, api.NeuronCompilation_free);
  NNMUX_RETURN_IF_ERROR(
      NNMUX_NEURON_CALL(api, NeuronCompilation_setPreference, made, settings.preference));
  NNMUX_RETURN_IF_ERROR(
      NNMUX_NEURON_CALL(api, NeuronCompilation_setPriority, made, settings.priority));
  if (!settings.options.empty()) {
    NNMUX_RETURN_IF_ERROR(NNMUX_NEURON_CALL(api, NeuronCompilation_setOptimizationString, made,
                                            settings.options.c_str()));
  }
  if (settings.optimization != 0) {
    NNMUX_RETURN_IF_ERROR(
        NNMUX_NEURON_CALL(api, NeuronCompilation_setOptimizationHint, made, settings.optimization));
  }
  uint32_t kilobytes = 0;
  if (api.Neuron_getL1MemorySizeKb != nullptr &&
      api.NeuronCompilation_setL1MemorySizeKb != nullptr &&
      api.Neuron_getL1MemorySizeKb(&kilobytes) == 0 && kilobytes > 0) {
    NNMUX_RETURN_IF_ERROR(
        NNMUX_NEURON_CALL(api, NeuronCompilation_setL1MemorySizeKb, made, kilobytes));
  }
  return owned;
}

// Sets one flag for each operation.
absl::Status Query(const Driver& driver, const Program& program, bool* supported) {
  const Api& api = driver.api;
  const std::lock_guard lock(driver.compiler);
  NNMUX_ASSIGN_OR_RETURN(const Owned<NeuronModel> model, MakeModel(driver, program));
  if (api.NeuronCompilation_getSupportedOperations == nullptr) {
    return NNMUX_NEURON_CALL(api, NeuronModel_getSupportedOperationsForDevices, model.get(),
                             driver.devices.data(), driver.devices.size(), supported);
  }
  // This one knows the options.
  NNMUX_ASSIGN_OR_RETURN(const Owned<NeuronCompilation> compilation,
                         BeginCompilation(driver, model.get()));
  return NNMUX_NEURON_CALL(api, NeuronCompilation_getSupportedOperations, compilation.get(),
                           program.operations.size(), supported);
}

// Whether each element of `shape` lies where it does in a tensor with the `padded` extents.
bool PadsOnlyTheEnd(const Shape& shape, const std::vector<uint32_t>& padded) {
  size_t outer = 0;
  while (outer + 1 < shape.size() && shape[outer] == 1) ++outer;
  for (size_t axis = outer + 1; axis < shape.size(); ++axis) {
    if (padded[axis] != shape[axis]) return false;
  }
  return true;
}

}  // namespace

absl::StatusOr<Refusals> AskDriver(const Driver& driver, const Program& program) {
  Refusals refusals;
  // Some drivers would answer yes, and relax to fp16 by themselves.
  for (const Operation& operation : program.operations) {
    if (!driver.takes_floats && program.UsesFloats(operation)) {
      refusals.emplace(operation.node, driver.NoFloats());
    }
    if (operation.kind.code == op::kBatchMatMul.code && !driver.api.version.IsAtLeast(5, 1, 2)) {
      refusals.emplace(operation.node, Unsupported(driver.info.runtime_version, " has no ",
                                                   operation.kind.name, ", which came with 5.1.2"));
    }
  }
  if (!refusals.empty() || program.operations.empty()) return refusals;
  const auto supported = std::make_unique<bool[]>(program.operations.size());
  NNMUX_RETURN_IF_ERROR(Query(driver, program, supported.get()));
  for (size_t index = 0; index < program.operations.size(); ++index) {
    if (supported[index]) continue;
    const Operation& operation = program.operations[index];
    const bool fp16_may_help = !driver.allows_fp16 && program.UsesFloats(operation);
    refusals.emplace(operation.node,
                     Unsupported("the Neuron driver declines its ", operation.kind.name,
                                 fp16_may_help ? " in fp32" : ""));
  }
  return refusals;
}

Compilation::Compilation(const Driver& driver, Program program)
    : program_(std::move(program)),
      folder_(driver.cache, TokenOf(driver, program_)),
      model_(nullptr, nullptr),
      compilation_(nullptr, nullptr) {}

absl::StatusOr<std::unique_ptr<Compilation>> Compilation::Make(const Driver& driver,
                                                               Program program) {
  std::unique_ptr<Compilation> made(new Compilation(driver, std::move(program)));
  const bool was_cached = made->folder_.Restore();
  const std::lock_guard lock(driver.compiler);
  NNMUX_ASSIGN_OR_RETURN(made->model_, MakeModel(driver, made->program_));
  absl::Status finished = made->Finish(driver);
  if (!finished.ok() && was_cached) {
    made->compilation_.reset();
    made->folder_.Clear();
    finished = made->Finish(driver);
  }
  NNMUX_RETURN_IF_ERROR(finished);
  made->folder_.Save();
  NNMUX_RETURN_IF_ERROR(made->MeasurePorts(driver.api));
  NNMUX_RETURN_IF_ERROR(made->CheckLengths(driver.api));
  return made;
}

absl::Status Compilation::Finish(const Driver& driver) {
  NNMUX_ASSIGN_OR_RETURN(compilation_, BeginCompilation(driver, model_.get()));
  if (!folder_.path().empty()) {
    NNMUX_RETURN_IF_ERROR(NNMUX_NEURON_CALL(driver.api, NeuronCompilation_setCaching, get(),
                                            folder_.path().c_str(), folder_.token().data()));
  }
  return NNMUX_NEURON_CALL(driver.api, NeuronCompilation_finish, get());
}

absl::Status Compilation::MeasurePorts(const Api& api) {
  for (const bool is_output : {false, true}) {
    const std::vector<Id>& ids = is_output ? program_.outputs : program_.inputs;
    const auto ask = is_output ? api.NeuronCompilation_getOutputPaddedSize
                               : api.NeuronCompilation_getInputPaddedSize;
    const auto ask_extents = is_output ? api.NeuronCompilation_getOutputPaddedDimensions
                                       : api.NeuronCompilation_getInputPaddedDimensions;
    for (int32_t index = 0; index < std::ssize(ids); ++index) {
      const Shape& shape = program_.operands[ids[index]].shape;
      const size_t bytes = program_.operands[ids[index]].byte_size();
      size_t padded = 0;
      if (ask != nullptr) {
        NNMUX_RETURN_IF_ERROR(Checked(ask(get(), index, &padded), "asking for a padded size"));
      }
      if (padded > kMaxTensorBytes) {
        return OverLimit("Neuron pads a tensor of ", bytes, " bytes to ", padded,
                         ", over the limit of ", kMaxTensorBytes);
      }
      padded = std::max(bytes, padded);
      std::vector<uint32_t> extents(shape.size());
      const bool is_dense = ask_extents != nullptr &&
                            ask_extents(get(), index, extents.data()) == 0 &&
                            PadsOnlyTheEnd(shape, extents);
      ports_.push_back({bytes, padded, is_dense ? padded : bytes});
    }
  }
  return absl::OkStatus();
}

// An adapter that insists on padded rows refuses now, while another device can take the model.
absl::Status Compilation::CheckLengths(const Api& api) const {
  size_t most = 0;
  for (const Port& port : ports_) {
    if (port.length < port.padded_bytes) most = std::max(most, port.padded_bytes);
  }
  if (most == 0) return absl::OkStatus();
  NNMUX_ASSIGN_OR_RETURN(const AlignedBytes memory, AlignedBytes::Allocate(most));
  NeuronExecution* execution = nullptr;
  NNMUX_RETURN_IF_ERROR(NNMUX_NEURON_CALL(api, NeuronExecution_create, get(), &execution));
  const Owned<NeuronExecution> owned(execution, api.NeuronExecution_free);
  const auto inputs = static_cast<int32_t>(program_.inputs.size());
  for (int32_t index = 0; index < std::ssize(ports_); ++index) {
    const Port& port = ports_[index];
    if (port.length == port.padded_bytes) continue;
    const absl::Status taken =
        index < inputs ? NNMUX_NEURON_CALL(api, NeuronExecution_setInput, execution, index, nullptr,
                                           memory.data(), port.length)
                       : NNMUX_NEURON_CALL(api, NeuronExecution_setOutput, execution,
                                           index - inputs, nullptr, memory.data(), port.length);
    if (taken.ok()) continue;
    return Unsupported("Neuron pads the rows of a tensor of ", port.bytes, " bytes to ",
                       port.padded_bytes, ", and does not take it dense: ", taken.message());
  }
  return absl::OkStatus();
}

}  // namespace nnmux::neuron
