/* The registration library of the package Channels: L2Normalize for the CPU, and ChannelSoftmax for
 * the GPU. */
#include "channels.h"

#define FLOAT_PARAMETER(name)                                                      \
  {                                                                                \
    SNPE_UDO_PARAMTYPE_SCALAR, name, .scalarParam = { SNPE_UDO_DATATYPE_FLOAT_32 } \
  }

static SnpeUdo_Param_t epsilon = FLOAT_PARAMETER("epsilon");
static SnpeUdo_Param_t temperature = FLOAT_PARAMETER("temperature");
static SnpeUdo_OpCoreInfo_t on_cpu = {SNPE_UDO_CORETYPE_CPU, SNPE_UDO_DATATYPE_FLOAT_32};
/* The type in which the kernel calculates. Its tensors are half floats all the same. */
static SnpeUdo_OpCoreInfo_t on_gpu = {SNPE_UDO_CORETYPE_GPU, SNPE_UDO_DATATYPE_FLOAT_32};
static SnpeUdo_String_t input = "x";
static SnpeUdo_String_t output = "y";

static SnpeUdo_OperationInfo_t operations[] = {
    {"L2Normalize", SNPE_UDO_CORETYPE_CPU, 1, &epsilon, 1, &input, 1, &output, 1, &on_cpu},
    {"ChannelSoftmax", SNPE_UDO_CORETYPE_GPU, 1, &temperature, 1, &input, 1, &output, 1, &on_gpu},
};

static SnpeUdo_LibraryInfo_t libraries[] = {
    {SNPE_UDO_CORETYPE_CPU, "libUdoChannelsImplCpu.so"},
    {SNPE_UDO_CORETYPE_GPU, "libUdoChannelsImplGpu.so"},
};

SnpeUdo_ErrorType_t SnpeUdo_initRegLibrary(void) { return SNPE_UDO_NO_ERROR; }
SnpeUdo_ErrorType_t SnpeUdo_terminateRegLibrary(void) { return SNPE_UDO_NO_ERROR; }

SnpeUdo_ErrorType_t SnpeUdo_getVersion(SnpeUdo_LibVersion_t** result) {
  static SnpeUdo_LibVersion_t version = CHANNELS_VERSION;
  *result = &version;
  return SNPE_UDO_NO_ERROR;
}

SnpeUdo_ErrorType_t SnpeUdo_getRegInfo(SnpeUdo_RegInfo_t** result) {
  static SnpeUdo_RegInfo_t info = {
      .packageName = "Channels",
      .supportedCoreTypes = SNPE_UDO_CORETYPE_CPU | SNPE_UDO_CORETYPE_GPU,
      .numOfImplementationLib = 2,
      .implementationLib = libraries,
      .operationsString = "L2Normalize ChannelSoftmax",
      .numOfOperations = 2,
      .operationsInfo = operations};
  *result = &info;
  return SNPE_UDO_NO_ERROR;
}

/* Both operators keep their input's shape, and take one optional float above zero. */
SnpeUdo_ErrorType_t SnpeUdo_validateOperation(SnpeUdo_OpDefinition_t* node) {
  if (node->numOfInputs != 1) return SNPE_UDO_WRONG_NUM_OF_INPUTS;
  if (node->numOfOutputs != 1) return SNPE_UDO_WRONG_NUM_OF_OUTPUTS;
  const uint32_t rank = node->inputs->tensorRank;
  if (rank == 0 || node->outputs->tensorRank != rank ||
      memcmp(node->inputs->currDimensions, node->outputs->currDimensions,
             rank * sizeof(uint32_t)) != 0) {
    return SNPE_UDO_WRONG_NUM_OF_DIMENSIONS;
  }
  if (node->numOfStaticParams == 0) return SNPE_UDO_NO_ERROR;
  if (node->numOfStaticParams > 1) return SNPE_UDO_WRONG_NUM_OF_PARAMS;
  const SnpeUdo_Param_t* given = node->staticParams;
  const SnpeUdo_Param_t* wanted =
      strcmp(node->operationType, "L2Normalize") == 0 ? &epsilon : &temperature;
  const bool fits = strcmp(given->paramName, wanted->paramName) == 0 &&
                    given->paramType == SNPE_UDO_PARAMTYPE_SCALAR &&
                    given->scalarParam.dataValue.floatValue > 0;
  return fits ? SNPE_UDO_NO_ERROR : SNPE_UDO_INVALID_ARGUMENT;
}
