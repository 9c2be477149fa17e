#include "backends/ops/udo/registration.h"

#include <cstring>
#include <filesystem>

namespace nnmux::ops::udo {
namespace {

absl::StatusOr<RegisteredOperator> ReadOperator(const SnpeUdo_OperationInfo_t& info) {
  if (info.operationType == nullptr) return Invalid("an operation has no type");
  NNMUX_RETURN_IF_ERROR(CheckArray(info.staticParams, info.numOfStaticParams, "parameters"));
  RegisteredOperator registered{info.operationType, info.supportedByCores};
  for (const SnpeUdo_Param_t& parameter : std::span(info.staticParams, info.numOfStaticParams)) {
    if (parameter.paramName == nullptr) continue;
    DeclaredParameter declared{parameter.paramName};
    if (parameter.paramType == SNPE_UDO_PARAMTYPE_SCALAR) {
      declared.type = FindType(parameter.scalarParam.dataType);
    } else if (parameter.paramType == SNPE_UDO_PARAMTYPE_TENSOR) {
      declared.type = FindType(parameter.tensorParam.dataType);
      declared.is_tensor = true;
    }
    registered.parameters.push_back(std::move(declared));
  }
  return registered;
}

}  // namespace

absl::StatusOr<std::shared_ptr<const Registration>> Registration::Open(vendor::Library library,
                                                                       const Settings& settings) {
  auto registration = std::make_shared<Registration>();
  SnpeUdo_ErrorType_t (*initialise)() = nullptr;
  SnpeUdo_ErrorType_t (*terminate)() = nullptr;
  SnpeUdo_ErrorType_t (*get_info)(SnpeUdo_RegInfo_t**) = nullptr;
  GetVersionFunction* get_version = nullptr;
  library.Require("SnpeUdo_initRegLibrary", initialise);
  library.Require("SnpeUdo_terminateRegLibrary", terminate);
  library.Require("SnpeUdo_getRegInfo", get_info);
  library.Require("SnpeUdo_getVersion", get_version);
  library.Require("SnpeUdo_validateOperation", registration->validate_);
  NNMUX_RETURN_IF_ERROR(library.Finish());

  // Generated libraries have no version until they are initialised.
  NNMUX_RETURN_IF_ERROR(Checked(initialise(), "SnpeUdo_initRegLibrary"));
  registration->terminate_ = terminate;
  NNMUX_ASSIGN_OR_RETURN(registration->version, ReadVersion(*get_version));
  SnpeUdo_RegInfo_t* info = nullptr;
  NNMUX_RETURN_IF_ERROR(Checked(get_info(&info), "SnpeUdo_getRegInfo"));
  if (info == nullptr) return Invalid("SnpeUdo_getRegInfo gave nothing");
  NNMUX_RETURN_IF_ERROR(WithContext(registration->Read(*info, settings), "SnpeUdo_getRegInfo"));
  return registration;
}

Registration::~Registration() {
  if (terminate_ != nullptr) terminate_();
}

absl::Status Registration::Read(const SnpeUdo_RegInfo_t& info, const Settings& settings) {
  const uint32_t library_count = info.numOfImplementationLib;
  NNMUX_RETURN_IF_ERROR(CheckArray(info.implementationLib, library_count, "libraries"));
  for (const SnpeUdo_LibraryInfo_t& library : std::span(info.implementationLib, library_count)) {
    if (library.libraryName == nullptr) return Invalid("an implementation library has no name");
    libraries[library.udoCoreType] = std::filesystem::path(library.libraryName).filename();
  }
  NNMUX_RETURN_IF_ERROR(CheckArray(info.operationsInfo, info.numOfOperations, "operations"));
  constexpr size_t kOldSize = offsetof(SnpeUdo_OperationInfo_t, inputInfos);
  const size_t stride =
      settings.HasOldStructures(version.apiVersion) ? kOldSize : sizeof(SnpeUdo_OperationInfo_t);
  for (size_t index = 0; index < info.numOfOperations; ++index) {
    SnpeUdo_OperationInfo_t operation{};
    std::memcpy(&operation, reinterpret_cast<const char*>(info.operationsInfo) + index * stride,
                kOldSize);
    NNMUX_ASSIGN_OR_RETURN(operators.emplace_back(), ReadOperator(operation));
  }
  return absl::OkStatus();
}

absl::Status Registration::Validate(SnpeUdo_OpDefinition_t& definition) const {
  const std::lock_guard lock(mutex_);
  return Accepted(validate_(&definition), "SnpeUdo_validateOperation");
}

}  // namespace nnmux::ops::udo
