/* ChannelSoftmax, a UDO for the GPU: turns each pixel's scores into probabilities, as the end of a
 * segmentation network does.
 *
 *   y = softmax(x / temperature) over the channels */
#define CL_TARGET_OPENCL_VERSION 120
#include <CL/cl.h>
#include <stdlib.h>

#include "channels.h"

/* Tensors are half floats. vload_half and vstore_half work without the extension cl_khr_fp16. */
static const char* source =
    "kernel void channel_softmax(global const half* x, global half* y, uint channels,\n"
    "                            float temperature) {\n"
    "  const size_t first = get_global_id(0) * channels, end = first + channels;\n"
    "  float most = -INFINITY, sum = 0;\n"
    "  for (size_t i = first; i < end; ++i) most = fmax(most, vload_half(i, x));\n"
    "  for (size_t i = first; i < end; ++i) sum += exp((vload_half(i, x) - most) / temperature);\n"
    "  for (size_t i = first; i < end; ++i)\n"
    "    vstore_half(exp((vload_half(i, x) - most) / temperature) / sum, i, y);\n"
    "}\n";

static const SnpeUdo_GpuInfrastructure_t* host;

struct _SnpeUdo_OpFactory_t {
  cl_command_queue queue;
  cl_program program;
  float temperature;
};

struct _SnpeUdo_Operation_t {
  cl_command_queue queue;
  cl_kernel kernel;
  size_t pixels;
};

SnpeUdo_ErrorType_t SnpeUdo_initImplLibrary(void* infrastructure) {
  host = infrastructure;
  return host != NULL ? SNPE_UDO_NO_ERROR : SNPE_UDO_INVALID_ARGUMENT;
}

SnpeUdo_ErrorType_t SnpeUdo_terminateImplLibrary(void) { return SNPE_UDO_NO_ERROR; }

SnpeUdo_ErrorType_t SnpeUdo_getVersion(SnpeUdo_LibVersion_t** result) {
  static SnpeUdo_LibVersion_t version = CHANNELS_VERSION;
  *result = &version;
  return SNPE_UDO_NO_ERROR;
}

SnpeUdo_ErrorType_t SnpeUdo_getImpInfo(SnpeUdo_ImpInfo_t** result) {
  static SnpeUdo_ImpInfo_t info = {SNPE_UDO_CORETYPE_GPU, "Channels", "ChannelSoftmax", 1};
  *result = &info;
  return SNPE_UDO_NO_ERROR;
}

/* From the host's cache, or else built and put there. Null if it fails. */
static cl_program get_program(const SnpeUdo_GpuOpFactoryInfrastructure_t* gpu) {
  const char* name = "channel_softmax";
  cl_program program = NULL;
  if (host->SnpeUdo_getProgram(gpu->programCache, name, &program) == SNPE_UDO_NO_ERROR) {
    return program;
  }
  program = clCreateProgramWithSource(gpu->context, 1, &source, NULL, NULL);
  if (program == NULL) return NULL;
  if (clBuildProgram(program, 0, NULL, NULL, NULL, NULL) != CL_SUCCESS) {
    clReleaseProgram(program);
    return NULL;
  }
  host->SnpeUdo_storeProgram(gpu->programCache, name, program);
  return program;
}

SnpeUdo_ErrorType_t SnpeUdo_createOpFactory(SnpeUdo_CoreType_t core, void* infrastructure,
                                            SnpeUdo_String_t type, uint32_t count,
                                            SnpeUdo_Param_t* parameters,
                                            SnpeUdo_OpFactory_t* result) {
  if (core != SNPE_UDO_CORETYPE_GPU) return SNPE_UDO_WRONG_CORE;
  if (strcmp(type, "ChannelSoftmax") != 0) return SNPE_UDO_WRONG_OPERATION;
  const SnpeUdo_GpuOpFactoryInfrastructure_t* gpu = infrastructure;
  SnpeUdo_OpFactory_t factory = malloc(sizeof *factory);
  if (factory == NULL) return SNPE_UDO_MEM_ALLOC_ERROR;
  factory->queue = gpu->commandQueue;
  factory->temperature = float_parameter(count, parameters, "temperature", 1);
  factory->program = get_program(gpu);
  if (factory->program == NULL) {
    free(factory);
    return SNPE_UDO_UNKNOWN_ERROR;
  }
  *result = factory;
  return SNPE_UDO_NO_ERROR;
}

SnpeUdo_ErrorType_t SnpeUdo_releaseOpFactory(SnpeUdo_OpFactory_t factory) {
  clReleaseProgram(factory->program);
  free(factory);
  return SNPE_UDO_NO_ERROR;
}

SnpeUdo_ErrorType_t SnpeUdo_releaseOp(SnpeUdo_Operation_t operation) {
  if (operation->kernel != NULL) clReleaseKernel(operation->kernel);
  free(operation);
  return SNPE_UDO_NO_ERROR;
}

SnpeUdo_ErrorType_t SnpeUdo_createOperation(SnpeUdo_OpFactory_t factory, void* unused,
                                            uint32_t input_count, SnpeUdo_TensorParam_t* input,
                                            uint32_t output_count, SnpeUdo_TensorParam_t* output,
                                            SnpeUdo_Operation_t* result) {
  (void)unused;
  if (input_count != 1 || output_count != 1) return SNPE_UDO_INVALID_ARGUMENT;
  if (input->dataType != SNPE_UDO_DATATYPE_FLOAT_16) return SNPE_UDO_UNSUPPORTED_FEATURE;
  SnpeUdo_Operation_t operation = malloc(sizeof *operation);
  if (operation == NULL) return SNPE_UDO_MEM_ALLOC_ERROR;
  cl_kernel kernel = clCreateKernel(factory->program, "channel_softmax", NULL);
  *operation = (struct _SnpeUdo_Operation_t){factory->queue, kernel, pixel_count(input)};
  const SnpeUdo_GpuTensorData_t* x = input->tensorData;
  const SnpeUdo_GpuTensorData_t* y = output->tensorData;
  const cl_uint channels = channel_count(input);
  if (kernel == NULL || clSetKernelArg(kernel, 0, sizeof(cl_mem), x->mem) != CL_SUCCESS ||
      clSetKernelArg(kernel, 1, sizeof(cl_mem), y->mem) != CL_SUCCESS ||
      clSetKernelArg(kernel, 2, sizeof channels, &channels) != CL_SUCCESS ||
      clSetKernelArg(kernel, 3, sizeof(float), &factory->temperature) != CL_SUCCESS) {
    SnpeUdo_releaseOp(operation);
    return SNPE_UDO_UNKNOWN_ERROR;
  }
  *result = operation;
  return SNPE_UDO_NO_ERROR;
}

/* The host waits for the queue. */
SnpeUdo_ErrorType_t SnpeUdo_executeOp(SnpeUdo_Operation_t operation, bool blocking, uint32_t id,
                                      SnpeUdo_ExternalNotify_t notify) {
  (void)id, (void)notify;
  if (!blocking) return SNPE_UDO_UNSUPPORTED_FEATURE;
  if (operation->pixels == 0) return SNPE_UDO_NO_ERROR;
  const cl_int code = clEnqueueNDRangeKernel(operation->queue, operation->kernel, 1, NULL,
                                             &operation->pixels, NULL, 0, NULL, NULL);
  return code == CL_SUCCESS ? SNPE_UDO_NO_ERROR : SNPE_UDO_UNKNOWN_ERROR;
}
