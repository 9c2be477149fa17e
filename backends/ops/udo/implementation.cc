#include "backends/ops/udo/implementation.h"

#include "absl/strings/str_split.h"

namespace nnmux::ops::udo {

Implementation::~Implementation() {
  if (is_initialised_) terminate_();
}

absl::Status Implementation::Resolve() {
  library_.Require("SnpeUdo_initImplLibrary", initialise_);
  library_.Require("SnpeUdo_terminateImplLibrary", terminate_);
  library_.Require("SnpeUdo_getImpInfo", get_info_);
  library_.Require("SnpeUdo_getVersion", get_version_);
  return library_.Finish();
}

absl::Status Implementation::Initialise(std::shared_ptr<void> infrastructure) {
  NNMUX_RETURN_IF_ERROR(Checked(initialise_(infrastructure.get()), "SnpeUdo_initImplLibrary"));
  infrastructure_ = std::move(infrastructure);
  is_initialised_ = true;
  return absl::OkStatus();
}

absl::Status Implementation::ReadInfo() {
  NNMUX_ASSIGN_OR_RETURN(version, AskVersion());
  SnpeUdo_ImpInfo_t* info = nullptr;
  NNMUX_RETURN_IF_ERROR(Checked(get_info_(&info), "SnpeUdo_getImpInfo"));
  if (info == nullptr || info->operationsString == nullptr) {
    return Invalid("SnpeUdo_getImpInfo gave no operations");
  }
  if (info->udoCoreType != core_) {
    return Invalid("SnpeUdo_getImpInfo gave the core ", info->udoCoreType, ", expected ", core_,
                   " (", CoreName(core_), ")");
  }
  operators = absl::StrSplit(info->operationsString, ' ', absl::SkipEmpty());
  return absl::OkStatus();
}

absl::StatusOr<udo_func_package_t> Implementation::FindFunctions(
    const std::string& package_symbol) const {
  const bool is_dsp = core_ == SNPE_UDO_CORETYPE_DSP;
  const auto* const package = library_.Find<const udo_func_package_t>(package_symbol.c_str());
  if (is_dsp && package != nullptr) {
    if (package->create_op_factory == nullptr || package->create_operation == nullptr ||
        package->execute_op == nullptr || package->release_op == nullptr ||
        package->release_op_factory == nullptr || package->query_op == nullptr) {
      return Invalid(Quoted(package_symbol), " has a null function, which only validate_op may be");
    }
    return *package;
  }
  udo_func_package_t functions{};
  vendor::Library library = library_;
  library.Require("SnpeUdo_createOpFactory", functions.create_op_factory);
  library.Require("SnpeUdo_createOperation", functions.create_operation);
  library.Require("SnpeUdo_executeOp", functions.execute_op);
  library.Require("SnpeUdo_releaseOp", functions.release_op);
  library.Require("SnpeUdo_releaseOpFactory", functions.release_op_factory);
  if (is_dsp) {
    library.Require(kQuery, functions.query_op);
    library.Optional("SnpeUdo_validateOperation", functions.validate_op);
  }
  NNMUX_RETURN_IF_ERROR(library.Finish());
  return functions;
}

Operation::~Operation() {
  const std::lock_guard lock(library_->mutex);
  if (operation_ != nullptr) functions_.release_op(operation_);
  if (factory_ != nullptr && --library_->factory_uses[factory_] == 0) {
    library_->factory_uses.erase(factory_);
    functions_.release_op_factory(factory_);
  }
}

absl::Status Operation::Create(const SnpeUdo_OpDefinition_t& definition,
                               void* factory_infrastructure, void* operation_infrastructure) {
  const std::lock_guard lock(library_->mutex);
  SnpeUdo_OpFactory_t factory = nullptr;
  NNMUX_RETURN_IF_ERROR(
      Checked(functions_.create_op_factory(definition.udoCoreType, factory_infrastructure,
                                           definition.operationType, definition.numOfStaticParams,
                                           definition.staticParams, &factory),
              "SnpeUdo_createOpFactory"));
  if (factory == nullptr) return absl::InternalError("SnpeUdo_createOpFactory gave no factory");
  factory_ = factory;
  ++library_->factory_uses[factory];

  SnpeUdo_Operation_t operation = nullptr;
  NNMUX_RETURN_IF_ERROR(
      Checked(functions_.create_operation(factory, operation_infrastructure, definition.numOfInputs,
                                          definition.inputs, definition.numOfOutputs,
                                          definition.outputs, &operation),
              "SnpeUdo_createOperation"));
  if (operation == nullptr) return absl::InternalError("SnpeUdo_createOperation gave no operation");
  operation_ = operation;
  return absl::OkStatus();
}

absl::Status Operation::Execute() const {
  std::unique_lock lock(library_->mutex, std::defer_lock);
  if (library_->core() == SNPE_UDO_CORETYPE_DSP) lock.lock();
  // The SDK's own helpers refuse any call that does not block.
  return Checked(functions_.execute_op(operation_, /*blocking=*/true, /*id=*/0, nullptr),
                 "SnpeUdo_executeOp");
}

}  // namespace nnmux::ops::udo
