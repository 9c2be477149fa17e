/* L2Normalize, a UDO for the CPU: scales each pixel's channels to the length 1, as embeddings and
 * feature descriptors need.
 *
 *   y = x / max(sqrt(sum of x * x over the channels), epsilon) */
#include <math.h>
#include <stdlib.h>

#include "channels.h"

struct _SnpeUdo_OpFactory_t {
  const SnpeUdo_CpuInfrastructure_t* host;
  float epsilon;
};

struct _SnpeUdo_Operation_t {
  SnpeUdo_OpFactory_t factory;
  void* input; /* Handles, which only the host can turn into addresses. */
  void* output;
  size_t pixels;
  uint32_t channels;
};

SnpeUdo_ErrorType_t SnpeUdo_initImplLibrary(void* unused) {
  (void)unused;
  return SNPE_UDO_NO_ERROR;
}

SnpeUdo_ErrorType_t SnpeUdo_terminateImplLibrary(void) { return SNPE_UDO_NO_ERROR; }

SnpeUdo_ErrorType_t SnpeUdo_getVersion(SnpeUdo_LibVersion_t** result) {
  static SnpeUdo_LibVersion_t version = CHANNELS_VERSION;
  *result = &version;
  return SNPE_UDO_NO_ERROR;
}

SnpeUdo_ErrorType_t SnpeUdo_getImpInfo(SnpeUdo_ImpInfo_t** result) {
  static SnpeUdo_ImpInfo_t info = {SNPE_UDO_CORETYPE_CPU, "Channels", "L2Normalize", 1};
  *result = &info;
  return SNPE_UDO_NO_ERROR;
}

SnpeUdo_ErrorType_t SnpeUdo_createOpFactory(SnpeUdo_CoreType_t core, void* host,
                                            SnpeUdo_String_t type, uint32_t count,
                                            SnpeUdo_Param_t* parameters,
                                            SnpeUdo_OpFactory_t* result) {
  if (core != SNPE_UDO_CORETYPE_CPU) return SNPE_UDO_WRONG_CORE;
  if (strcmp(type, "L2Normalize") != 0) return SNPE_UDO_WRONG_OPERATION;
  *result = malloc(sizeof **result);
  if (*result == NULL) return SNPE_UDO_MEM_ALLOC_ERROR;
  (*result)->host = host;
  (*result)->epsilon = float_parameter(count, parameters, "epsilon", 1e-12f);
  return SNPE_UDO_NO_ERROR;
}

SnpeUdo_ErrorType_t SnpeUdo_releaseOpFactory(SnpeUdo_OpFactory_t factory) {
  free(factory);
  return SNPE_UDO_NO_ERROR;
}

SnpeUdo_ErrorType_t SnpeUdo_createOperation(SnpeUdo_OpFactory_t factory, void* unused,
                                            uint32_t input_count, SnpeUdo_TensorParam_t* input,
                                            uint32_t output_count, SnpeUdo_TensorParam_t* output,
                                            SnpeUdo_Operation_t* result) {
  (void)unused;
  if (input_count != 1 || output_count != 1) return SNPE_UDO_INVALID_ARGUMENT;
  *result = malloc(sizeof **result);
  if (*result == NULL) return SNPE_UDO_MEM_ALLOC_ERROR;
  **result = (struct _SnpeUdo_Operation_t){factory, input->tensorData, output->tensorData,
                                           pixel_count(input), channel_count(input)};
  return SNPE_UDO_NO_ERROR;
}

SnpeUdo_ErrorType_t SnpeUdo_releaseOp(SnpeUdo_Operation_t operation) {
  free(operation);
  return SNPE_UDO_NO_ERROR;
}

SnpeUdo_ErrorType_t SnpeUdo_executeOp(SnpeUdo_Operation_t operation, bool blocking, uint32_t id,
                                      SnpeUdo_ExternalNotify_t notify) {
  (void)id, (void)notify;
  if (!blocking) return SNPE_UDO_UNSUPPORTED_FEATURE;
  const float* x = operation->factory->host->getData(operation->input);
  float* y = operation->factory->host->getData(operation->output);
  const uint32_t channels = operation->channels;
  for (size_t pixel = 0; pixel < operation->pixels; ++pixel, x += channels, y += channels) {
    float sum = 0;
    for (uint32_t c = 0; c < channels; ++c) sum += x[c] * x[c];
    const float scale = 1 / fmaxf(sqrtf(sum), operation->factory->epsilon);
    for (uint32_t c = 0; c < channels; ++c) y[c] = x[c] * scale;
  }
  return SNPE_UDO_NO_ERROR;
}
