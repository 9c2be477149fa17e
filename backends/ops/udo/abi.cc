#include "backends/ops/udo/abi.h"

#include <algorithm>
#include <cstddef>

namespace nnmux::ops::udo {
namespace {

// As measured with the SDK's headers, on 64-bit Linux.
#define NNMUX_SIZE(type, size) static_assert(sizeof(void*) != 8 || sizeof(type) == (size))
#define NNMUX_OFFSET(type, member, offset) \
  static_assert(sizeof(void*) != 8 || offsetof(type, member) == (offset))
NNMUX_SIZE(SnpeUdo_LibVersion_t, 24);
NNMUX_OFFSET(SnpeUdo_LibVersion_t, apiVersion, 12);
NNMUX_SIZE(SnpeUdo_ScalarParam_t, 8);
NNMUX_SIZE(SnpeUdo_TensorParam_t, 48);
NNMUX_OFFSET(SnpeUdo_TensorParam_t, currDimensions, 8);
NNMUX_OFFSET(SnpeUdo_TensorParam_t, quantizeParams.TFParams.maxValue, 24);
NNMUX_OFFSET(SnpeUdo_TensorParam_t, tensorRank, 28);
NNMUX_OFFSET(SnpeUdo_TensorParam_t, dataType, 32);
NNMUX_OFFSET(SnpeUdo_TensorParam_t, layout, 36);
NNMUX_OFFSET(SnpeUdo_TensorParam_t, tensorData, 40);
NNMUX_SIZE(SnpeUdo_Param_t, 64);
NNMUX_OFFSET(SnpeUdo_Param_t, scalarParam.dataValue, 20);
NNMUX_OFFSET(SnpeUdo_Param_t, tensorParam, 16);
NNMUX_SIZE(SnpeUdo_OpCoreInfo_t, 8);
NNMUX_SIZE(SnpeUdo_OperationInfo_t, 88);
NNMUX_OFFSET(SnpeUdo_OperationInfo_t, staticParams, 16);
NNMUX_OFFSET(SnpeUdo_OperationInfo_t, numOfCoreInfo, 56);
NNMUX_OFFSET(SnpeUdo_OperationInfo_t, opPerCoreInfo, 64);
NNMUX_OFFSET(SnpeUdo_OperationInfo_t, inputInfos, 72);
NNMUX_SIZE(SnpeUdo_LibraryInfo_t, 16);
NNMUX_SIZE(SnpeUdo_RegInfo_t, 48);
NNMUX_OFFSET(SnpeUdo_RegInfo_t, implementationLib, 16);
NNMUX_OFFSET(SnpeUdo_RegInfo_t, operationsInfo, 40);
NNMUX_SIZE(SnpeUdo_OpDefinition_t, 64);
NNMUX_OFFSET(SnpeUdo_OpDefinition_t, inputs, 40);
NNMUX_OFFSET(SnpeUdo_OpDefinition_t, outputs, 56);
NNMUX_SIZE(SnpeUdo_ImpInfo_t, 32);
NNMUX_OFFSET(SnpeUdo_ImpInfo_t, operationsString, 16);
NNMUX_SIZE(SnpeUdo_CpuInfrastructure_t, 16);
NNMUX_SIZE(SnpeUdo_GpuInfrastructure_t, 32);
NNMUX_OFFSET(SnpeUdo_GpuInfrastructure_t, SnpeUdo_getProgram, 16);
NNMUX_SIZE(SnpeUdo_GpuOpFactoryInfrastructure_t, 24);
NNMUX_OFFSET(SnpeUdo_GpuOpFactoryInfrastructure_t, programCache, 16);
NNMUX_SIZE(SnpeUdo_GpuTensorData_t, 24);
NNMUX_OFFSET(SnpeUdo_GpuTensorData_t, memCount, 8);
NNMUX_SIZE(SnpeUdo_DspGlobalInfrastructure_t, 104);
NNMUX_OFFSET(SnpeUdo_DspGlobalInfrastructure_t, infraType, 12);
NNMUX_OFFSET(SnpeUdo_DspGlobalInfrastructure_t, hexNNv2Infra.udoMemalign, 40);
NNMUX_OFFSET(SnpeUdo_DspGlobalInfrastructure_t, hexNNv2Infra.udoVtcmIsReal, 88);
NNMUX_SIZE(udo_func_package_t, 56);
NNMUX_OFFSET(udo_func_package_t, validate_op, 40);
#undef NNMUX_SIZE
#undef NNMUX_OFFSET

constexpr DataType kTypes[] = {
    {SNPE_UDO_DATATYPE_FLOAT_16, "float16", ElementType::kFloat16},
    {SNPE_UDO_DATATYPE_FLOAT_32, "float32", ElementType::kFloat32},
    {SNPE_UDO_DATATYPE_UINT_8, "uint8", ElementType::kUint8},
    {SNPE_UDO_DATATYPE_UINT_16, "uint16", ElementType::kUint16},
    {SNPE_UDO_DATATYPE_UINT_32, "uint32", ElementType::kUint32},
    {SNPE_UDO_DATATYPE_INT_8, "int8", ElementType::kInt8},
    {SNPE_UDO_DATATYPE_INT_16, "int16", ElementType::kInt16},
    {SNPE_UDO_DATATYPE_INT_32, "int32", ElementType::kInt32},
    {SNPE_UDO_DATATYPE_FIXED_8, "fixed8", ElementType::kUint8, true},
    {SNPE_UDO_DATATYPE_FIXED_16, "fixed16", ElementType::kUint16, true},
    {SNPE_UDO_DATATYPE_FIXED_32, "fixed32", ElementType::kUint32, true},
};

template <typename T>
const DataType* FindBy(T DataType::*member, T value) {
  const DataType* const found =
      std::find_if(std::begin(kTypes), std::end(kTypes),
                   [&](const auto& type) { return type.*member == value; });
  return found == std::end(kTypes) ? nullptr : found;
}

std::string ResultName(SnpeUdo_ErrorType_t result) {
  switch (result) {
#define NNMUX_CASE(name) \
  case name:             \
    return #name
    NNMUX_CASE(SNPE_UDO_WRONG_CORE);
    NNMUX_CASE(SNPE_UDO_INVALID_ARGUMENT);
    NNMUX_CASE(SNPE_UDO_UNSUPPORTED_FEATURE);
    NNMUX_CASE(SNPE_UDO_MEM_ALLOC_ERROR);
    NNMUX_CASE(SNPE_UDO_WRONG_OPERATION);
    NNMUX_CASE(SNPE_UDO_WRONG_CORE_TYPE);
    NNMUX_CASE(SNPE_UDO_WRONG_NUM_OF_PARAMS);
    NNMUX_CASE(SNPE_UDO_WRONG_NUM_OF_DIMENSIONS);
    NNMUX_CASE(SNPE_UDO_WRONG_NUM_OF_INPUTS);
    NNMUX_CASE(SNPE_UDO_WRONG_NUM_OF_OUTPUTS);
    NNMUX_CASE(SNPE_UDO_PROGRAM_CACHE_NOT_FOUND);
    NNMUX_CASE(SNPE_UDO_UNKNOWN_ERROR);
#undef NNMUX_CASE
    default:
      return Cat("the error ", result);
  }
}

}  // namespace

const DataType* FindType(SnpeUdo_DataType_t code) { return FindBy(&DataType::code, code); }
const DataType* FindType(std::string_view name) { return FindBy(&DataType::name, name); }
const DataType* FindType(ElementType stored) { return FindBy(&DataType::stored, stored); }

std::string_view CoreName(SnpeUdo_CoreType_t core) {
  return core == SNPE_UDO_CORETYPE_CPU ? "cpu" : core == SNPE_UDO_CORETYPE_GPU ? "gpu" : "dsp";
}

std::string ToString(const SnpeUdo_Version_t& version) {
  return Cat(version.major, ".", version.minor, ".", version.teeny);
}

absl::Status Checked(SnpeUdo_ErrorType_t result, std::string_view function) {
  if (result == SNPE_UDO_NO_ERROR) return absl::OkStatus();
  const std::string message = Cat(function, " returned ", ResultName(result));
  return result == SNPE_UDO_MEM_ALLOC_ERROR ? OverLimit(message) : absl::InternalError(message);
}

absl::Status Accepted(SnpeUdo_ErrorType_t result, std::string_view function) {
  const absl::Status status = Checked(result, function);
  return status.ok() ? status : absl::UnimplementedError(status.message());
}

absl::StatusOr<SnpeUdo_LibVersion_t> ReadVersion(GetVersionFunction& get_version) {
  SnpeUdo_LibVersion_t* version = nullptr;
  NNMUX_RETURN_IF_ERROR(Checked(get_version(&version), "SnpeUdo_getVersion"));
  if (version == nullptr) return Invalid("SnpeUdo_getVersion gave no version");
  const SnpeUdo_Version_t& api = version->apiVersion;
  if (api.major != 1 || api.minor < 3 || api.minor > 6) {
    return Unsupported("its UDO API is ", ToString(api), ", expected 1.3 to 1.6");
  }
  return *version;
}

absl::Status CheckArray(const void* array, uint32_t count, std::string_view what) {
  // Far above any real package, and low enough to catch a count that was never set.
  constexpr uint32_t kMost = 4096;
  if (count > kMost) return Invalid("it gives ", count, " ", what, ", expected at most ", kMost);
  if (count > 0 && array == nullptr) return Invalid("it gives ", count, " ", what, " at null");
  return absl::OkStatus();
}

}  // namespace nnmux::ops::udo
