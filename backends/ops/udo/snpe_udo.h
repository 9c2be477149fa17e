/* The binary interface of SNPE's user-defined operations (UDO API 1.3 to 1.6), for C and C++.
 *
 * The names are Qualcomm's, so that source written to this header also builds with the SDK's.
 * Enumerations are 32-bit integers here, since a plugin may put any value in one. */
#ifndef NNMUX_BACKENDS_OPS_UDO_SNPE_UDO_H_
#define NNMUX_BACKENDS_OPS_UDO_SNPE_UDO_H_

/* NOLINTBEGIN */
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define API_VERSION_MAJOR 1
#define API_VERSION_MINOR 6
#define API_VERSION_TEENY 0
#define SNPE_UDO_MAX_STRING_SIZE 1024

typedef uint32_t SnpeUdo_Bitmask_t;
typedef char* SnpeUdo_String_t;

typedef uint32_t SnpeUdo_ErrorType_t;
enum {
  SNPE_UDO_NO_ERROR,
  SNPE_UDO_WRONG_CORE,
  SNPE_UDO_INVALID_ARGUMENT,
  SNPE_UDO_UNSUPPORTED_FEATURE,
  SNPE_UDO_MEM_ALLOC_ERROR,
  SNPE_UDO_WRONG_OPERATION = 100,
  SNPE_UDO_WRONG_CORE_TYPE,
  SNPE_UDO_WRONG_NUM_OF_PARAMS,
  SNPE_UDO_WRONG_NUM_OF_DIMENSIONS,
  SNPE_UDO_WRONG_NUM_OF_INPUTS,
  SNPE_UDO_WRONG_NUM_OF_OUTPUTS,
  SNPE_UDO_PROGRAM_CACHE_NOT_FOUND
};
#define SNPE_UDO_UNKNOWN_ERROR 0xFFFFFFFFu

typedef uint32_t SnpeUdo_DataType_t;
enum {
  SNPE_UDO_DATATYPE_FLOAT_16 = 1 << 0,
  SNPE_UDO_DATATYPE_FLOAT_32 = 1 << 1,
  SNPE_UDO_DATATYPE_FIXED_4 = 1 << 2,
  SNPE_UDO_DATATYPE_FIXED_8 = 1 << 3,
  SNPE_UDO_DATATYPE_FIXED_16 = 1 << 4,
  SNPE_UDO_DATATYPE_FIXED_32 = 1 << 5,
  SNPE_UDO_DATATYPE_UINT_8 = 1 << 8,
  SNPE_UDO_DATATYPE_UINT_16 = 1 << 9,
  SNPE_UDO_DATATYPE_UINT_32 = 1 << 10,
  SNPE_UDO_DATATYPE_INT_8 = 1 << 12,
  SNPE_UDO_DATATYPE_INT_16 = 1 << 13,
  SNPE_UDO_DATATYPE_INT_32 = 1 << 14
};

typedef uint32_t SnpeUdo_TensorLayout_t;
enum {
  SNPE_UDO_LAYOUT_NHWC = 1,
  SNPE_UDO_LAYOUT_NCHW = 2,
  SNPE_UDO_LAYOUT_NDHWC = 4,
  SNPE_UDO_LAYOUT_NULL = 0x13 /* An optional tensor that is left out. */
};

typedef uint32_t SnpeUdo_CoreType_t;
enum { SNPE_UDO_CORETYPE_CPU = 1, SNPE_UDO_CORETYPE_GPU = 2, SNPE_UDO_CORETYPE_DSP = 4 };

typedef uint32_t SnpeUdo_ParamType_t;
enum { SNPE_UDO_PARAMTYPE_SCALAR, SNPE_UDO_PARAMTYPE_STRING, SNPE_UDO_PARAMTYPE_TENSOR };

typedef uint32_t SnpeUdo_QuantizationType_t;
enum { SNPE_UDO_QUANTIZATION_NONE, SNPE_UDO_QUANTIZATION_TF, SNPE_UDO_QUANTIZATION_QMN };

typedef struct {
  uint32_t major, minor, teeny;
} SnpeUdo_Version_t;

typedef struct {
  SnpeUdo_Version_t libVersion, apiVersion;
} SnpeUdo_LibVersion_t;

/* Tensors and parameters */

typedef struct {
  SnpeUdo_DataType_t dataType;
  union {
    float floatValue;
    uint32_t uint32Value;
    int32_t int32Value;
    uint16_t uint16Value;
    int16_t int16Value;
    uint8_t uint8Value;
    int8_t int8Value;
  } dataValue;
} SnpeUdo_ScalarParam_t;

/* The real values of the lowest level and of the highest. */
typedef struct {
  float minValue, maxValue;
} SnpeUdo_TFQuantize_t;

typedef struct {
  SnpeUdo_QuantizationType_t quantizeType;
  SnpeUdo_TFQuantize_t TFParams;
} SnpeUdo_QuantizeParams_t;

typedef struct {
  uint32_t *maxDimensions, *currDimensions;
  SnpeUdo_QuantizeParams_t quantizeParams;
  uint32_t tensorRank;
  SnpeUdo_DataType_t dataType;
  SnpeUdo_TensorLayout_t layout;
  /* The elements, for parameters and on the DSP. A handle for getData on the CPU, and a
   * SnpeUdo_GpuTensorData_t on the GPU. */
  void* tensorData;
} SnpeUdo_TensorParam_t;

typedef struct {
  SnpeUdo_ParamType_t paramType;
  SnpeUdo_String_t paramName;
  union {
    SnpeUdo_ScalarParam_t scalarParam;
    SnpeUdo_TensorParam_t tensorParam;
    SnpeUdo_String_t stringParam;
  };
} SnpeUdo_Param_t;

/* Registration libraries */

typedef struct {
  SnpeUdo_CoreType_t udoCoreType;
  SnpeUdo_Bitmask_t operationCalculationTypes;
} SnpeUdo_OpCoreInfo_t;

typedef struct {
  SnpeUdo_String_t operationType;
  SnpeUdo_Bitmask_t supportedByCores;
  uint32_t numOfStaticParams;
  SnpeUdo_Param_t* staticParams;
  uint32_t numOfInputs;
  SnpeUdo_String_t* inputNames;
  uint32_t numOfOutputs;
  SnpeUdo_String_t* outputNames;
  uint32_t numOfCoreInfo;
  SnpeUdo_OpCoreInfo_t* opPerCoreInfo;
  /* API 1.3 ends here. The SDK's generated code leaves these, the names and numOfCoreInfo unset. */
  void *inputInfos, *outputInfos;
} SnpeUdo_OperationInfo_t;

typedef struct {
  SnpeUdo_CoreType_t udoCoreType;
  SnpeUdo_String_t libraryName;
} SnpeUdo_LibraryInfo_t;

typedef struct {
  SnpeUdo_String_t packageName;
  SnpeUdo_Bitmask_t supportedCoreTypes;
  uint32_t numOfImplementationLib;
  SnpeUdo_LibraryInfo_t* implementationLib;
  SnpeUdo_String_t operationsString;
  uint32_t numOfOperations;
  SnpeUdo_OperationInfo_t* operationsInfo;
} SnpeUdo_RegInfo_t;

typedef struct {
  SnpeUdo_CoreType_t udoCoreType;
  SnpeUdo_String_t operationType;
  uint32_t numOfStaticParams;
  SnpeUdo_Param_t* staticParams;
  uint32_t numOfInputs;
  SnpeUdo_TensorParam_t* inputs;
  uint32_t numOfOutputs;
  SnpeUdo_TensorParam_t* outputs;
} SnpeUdo_OpDefinition_t;

/* Implementation libraries */

typedef struct {
  SnpeUdo_CoreType_t udoCoreType;
  SnpeUdo_String_t packageName;
  SnpeUdo_String_t operationsString; /* Separated by spaces. */
  uint32_t numOfOperations;
} SnpeUdo_ImpInfo_t;

typedef struct _SnpeUdo_OpFactory_t* SnpeUdo_OpFactory_t;
typedef struct _SnpeUdo_Operation_t* SnpeUdo_Operation_t;
typedef SnpeUdo_ErrorType_t (*SnpeUdo_ExternalNotify_t)(uint32_t id);

/* The CPU's infrastructure, which each factory is given. */
typedef struct {
  float* (*getData)(void* tensor_data);
  size_t (*getDataSize)(void* tensor_data);
} SnpeUdo_CpuInfrastructure_t;

/* The GPU's infrastructure. The structures are those behind OpenCL's handles. */
struct _cl_program;

typedef struct {
  SnpeUdo_Version_t gpuInfraVersion;
  SnpeUdo_ErrorType_t (*SnpeUdo_getProgram)(void* cache, const char* name, struct _cl_program**);
  SnpeUdo_ErrorType_t (*SnpeUdo_storeProgram)(void* cache, const char* name, struct _cl_program*);
} SnpeUdo_GpuInfrastructure_t;

typedef struct {
  struct _cl_context* context;
  struct _cl_command_queue* commandQueue;
  void* programCache;
} SnpeUdo_GpuOpFactoryInfrastructure_t;

typedef struct {
  struct _cl_mem** mem;
  uint32_t memCount, paddedRank;
  uint32_t* paddedDimensions;
} SnpeUdo_GpuTensorData_t;

/* The DSP's infrastructure. `op` is what SnpeUdo_createOperation was given. */

typedef uint32_t SnpeUdo_HexNNTensorLayout_t;
enum { SNPE_UDO_DSP_TENSOR_LAYOUT_PLAIN, SNPE_UDO_DSP_TENSOR_LAYOUT_D32 };

typedef uint32_t SnpeUdo_HexNNInfraType_t;
enum { UDO_INFRA_HEXNN_V2, UDO_INFRA_HEXNN_V3 };

typedef void (*workerThread_t)(void* op, void* user_data);

typedef struct {
  int (*udoSetOutputTensorSize)(void* op, uint32_t output, uint32_t bytes);
  int (*udoGetInputD32Paddings)(void* op, uint32_t input, uint32_t* top, uint32_t* bottom,
                                uint32_t* left, uint32_t* right, uint32_t* front, uint32_t* back);
  int (*udoSetOutputD32ShapeSizePaddings)(void* op, uint32_t output, uint32_t batch,
                                          uint32_t height, uint32_t top, uint32_t bottom,
                                          uint32_t width, uint32_t left, uint32_t right,
                                          uint32_t depth, uint32_t front, uint32_t back,
                                          SnpeUdo_DataType_t type);
  void* (*udoMemalign)(size_t alignment, size_t size);
  void* (*udoMalloc)(size_t size);
  void* (*udoCalloc)(size_t count, size_t size);
  void (*udoFree)(void* memory);
  uint32_t (*udoGetVtcmSize)(void* op);
  void* (*udoGetVtcmPtr)(void* op);
  uint32_t (*udoVtcmIsReal)(void* op); /* API 1.3 has the next member in this one's place. */
  void (*udoRunWorkerThreads)(void* op, uint32_t threads, workerThread_t work, void* user_data);
} SnpeUdo_HexNNv2GlobalInfra_t;

typedef struct {
  SnpeUdo_Version_t dspInfraVersion;
  SnpeUdo_HexNNInfraType_t infraType;
  SnpeUdo_HexNNv2GlobalInfra_t hexNNv2Infra;
} SnpeUdo_DspGlobalInfrastructure_t;

typedef struct {
  unsigned long graphId;
} SnpeUdo_HexNNv2OpFactoryInfra_t;

/* An operator's functions. The last two are the DSP's only, and validate_op is optional. */
typedef struct {
  SnpeUdo_ErrorType_t (*create_op_factory)(SnpeUdo_CoreType_t, void* infrastructure,
                                           SnpeUdo_String_t type, uint32_t count, SnpeUdo_Param_t*,
                                           SnpeUdo_OpFactory_t*);
  SnpeUdo_ErrorType_t (*create_operation)(SnpeUdo_OpFactory_t, void* op, uint32_t input_count,
                                          SnpeUdo_TensorParam_t* inputs, uint32_t output_count,
                                          SnpeUdo_TensorParam_t* outputs, SnpeUdo_Operation_t*);
  SnpeUdo_ErrorType_t (*execute_op)(SnpeUdo_Operation_t, bool blocking, uint32_t id,
                                    SnpeUdo_ExternalNotify_t);
  SnpeUdo_ErrorType_t (*release_op)(SnpeUdo_Operation_t);
  SnpeUdo_ErrorType_t (*release_op_factory)(SnpeUdo_OpFactory_t);
  SnpeUdo_ErrorType_t (*validate_op)(SnpeUdo_String_t type, uint32_t count, const SnpeUdo_Param_t*);
  SnpeUdo_ErrorType_t (*query_op)(SnpeUdo_String_t type, uint32_t count, const SnpeUdo_Param_t*,
                                  uint32_t* input_count, SnpeUdo_QuantizationType_t**,
                                  SnpeUdo_HexNNTensorLayout_t**, uint32_t* output_count,
                                  SnpeUdo_QuantizationType_t**, SnpeUdo_HexNNTensorLayout_t**);
} udo_func_package_t;
/* NOLINTEND */

#endif /* NNMUX_BACKENDS_OPS_UDO_SNPE_UDO_H_ */
