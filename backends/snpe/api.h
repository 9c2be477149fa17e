// The C API of SNPE 2.x, opened at run time, and owners for its handles.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "base/shape.h"

namespace nnmux::snpe {

// Snpe_ErrorCode_t, in which 0 is success. The calls that return an `int` use 0 for failure.
enum class Code : int32_t {};

enum class Processor : int32_t { kCpu = 0, kGpu = 1, kDsp = 2, kGpuFloat16 = 3, kAip = 5 };
enum class Check : int32_t { kNormal = 0, kUnsignedPd = 2 };

enum class Encoding : int32_t {
  kFloat = 1,
  kUnsigned8Bit = 2,
  kFloat16 = 3,
  kTf8 = 10,
  kTf16 = 11,
  kInt32 = 12,
  kUint32 = 13,
  kInt8 = 14,
  kUint8 = 15,
  kInt16 = 16,
  kUint16 = 17,
  kBool8 = 18,
  kInt64 = 19,
  kUint64 = 20,
};

// clang-format off
// Each is the function Snpe_NAME. Every handle is a void*.
#define NNMUX_SNPE_REQUIRED(X) \
  X(ErrorCode_clearLastErrorCode, void()) \
  X(ErrorCode_getLastErrorCode, Code()) \
  X(ErrorCode_GetLastErrorString, const char*()) \
  X(Util_GetLibraryVersion, void*()) \
  X(DlVersion_GetMajor, int32_t(void*)) \
  X(DlVersion_ToString, const char*(void*)) \
  X(DlVersion_Delete, Code(void*)) \
  X(Util_IsRuntimeAvailableCheckOption, int(Processor, Check)) \
  X(Util_AddOpPackage, int(const char* registration_library)) \
  X(StringList_Create, void*()) \
  X(StringList_Append, Code(void*, const char*)) \
  X(StringList_Size, size_t(void*)) \
  X(StringList_At, const char*(void*, size_t)) \
  X(StringList_Delete, Code(void*)) \
  X(TensorShape_CreateDimsSize, void*(const size_t*, size_t rank)) \
  X(TensorShape_Rank, size_t(void*)) \
  X(TensorShape_GetDimensions, const size_t*(void*)) \
  X(TensorShape_Delete, Code(void*)) \
  X(TensorShapeMap_Create, void*()) \
  X(TensorShapeMap_Add, Code(void*, const char* name, void* shape)) \
  X(TensorShapeMap_Delete, Code(void*)) \
  X(RuntimeList_Create, void*()) \
  X(RuntimeList_Add, Code(void*, Processor)) \
  X(RuntimeList_Delete, Code(void*)) \
  X(PlatformConfig_Create, void*()) \
  X(PlatformConfig_SetPlatformOptions, int(void*, const char*)) \
  X(PlatformConfig_Delete, Code(void*)) \
  X(DlContainer_OpenBuffer, void*(const uint8_t*, size_t)) \
  X(DlContainer_Save, Code(void*, const char* path)) \
  X(DlContainer_Delete, Code(void*)) \
  X(SNPEBuilder_Create, void*(void* container)) \
  X(SNPEBuilder_SetRuntimeProcessorOrder, Code(void*, void* runtime_list)) \
  X(SNPEBuilder_SetUseUserSuppliedBuffers, Code(void*, int)) \
  X(SNPEBuilder_SetOutputTensors, Code(void*, void* names)) \
  X(SNPEBuilder_SetUnconsumedTensorsAsOutputs, Code(void*, int)) \
  X(SNPEBuilder_SetInputDimensions, Code(void*, void* shape_map)) \
  X(SNPEBuilder_SetPerformanceProfile, Code(void*, int32_t)) \
  X(SNPEBuilder_SetPlatformConfig, Code(void*, void* config)) \
  X(SNPEBuilder_SetInitCacheMode, Code(void*, int)) \
  X(SNPEBuilder_SetTimeOut, Code(void*, uint64_t microseconds)) \
  X(SNPEBuilder_Build, void*(void*)) \
  X(SNPEBuilder_Delete, Code(void*)) \
  X(SNPE_GetModelVersion, const char*(void*)) \
  X(SNPE_GetInputTensorNames, void*(void*)) \
  X(SNPE_GetOutputTensorNames, void*(void*)) \
  X(SNPE_GetInputOutputBufferAttributes, void*(void*, const char* name)) \
  X(SNPE_ExecuteUserBuffers, Code(void*, void* inputs, void* outputs)) \
  X(SNPE_Delete, Code(void*)) \
  X(IBufferAttributes_GetDims, void*(void*)) \
  X(IBufferAttributes_GetEncodingType, Encoding(void*)) \
  X(IBufferAttributes_GetEncoding_Ref, void*(void*)) \
  X(IBufferAttributes_Delete, Code(void*)) \
  X(UserBufferEncodingFloat_Create, void*()) \
  X(UserBufferEncodingFloat_Delete, Code(void*)) \
  X(UserBufferEncodingUnsigned8Bit_Create, void*()) \
  X(UserBufferEncodingUnsigned8Bit_Delete, Code(void*)) \
  X(UserBufferEncodingTfN_Create, void*(uint64_t zero_level, float step, uint8_t bits)) \
  X(UserBufferEncodingTfN_GetStepExactly0, uint64_t(void*)) \
  X(UserBufferEncodingTfN_GetQuantizedStepSize, float(void*)) \
  X(UserBufferEncodingTfN_Delete, Code(void*)) \
  X(Util_CreateUserBuffer, void*(void* address, size_t bytes, void* strides, void* encoding)) \
  X(IUserBuffer_SetBufferAddress, int(void*, void* address)) \
  X(IUserBuffer_GetOutputSize, size_t(void*)) \
  X(IUserBuffer_GetEncoding_Ref, void*(void*)) \
  X(IUserBuffer_Delete, Code(void*)) \
  X(UserBufferMap_Create, void*()) \
  X(UserBufferMap_Add, Code(void*, const char* name, void* buffer)) \
  X(UserBufferMap_Delete, Code(void*))

// Those that map an fd. SDK 2.5 lacks most.
#define NNMUX_SNPE_MAPPING(X) \
  X(Util_CreateUserBufferShared, \
    void*(void* base, size_t bytes, uint64_t offset, void* strides, void* encoding)) \
  X(UserMemoryMap_Create, void*()) \
  X(UserMemoryMap_AddFdOffset, \
    Code(void*, const char* name, void* base, size_t allocated, int32_t fd, uint64_t offset)) \
  X(UserMemoryMap_Delete, Code(void*)) \
  X(SNPE_RegisterUserMemoryMappedBuffers, Code(void*, void* memory_map)) \
  X(SNPE_DeregisterUserMemoryMappedBuffers, Code(void*, void* names))

#define NNMUX_SNPE_OPTIONAL(X) \
  X(SNPE_SetPerformanceProfile, Code(void*, int32_t)) \
  X(UserBufferEncodingFloatN_Create, void*(uint8_t bits)) \
  X(UserBufferEncodingFloatN_Delete, Code(void*)) \
  X(UserBufferEncodingIntN_Create, void*(uint8_t bits)) \
  X(UserBufferEncodingIntN_Delete, Code(void*)) \
  X(UserBufferEncodingUintN_Create, void*(uint8_t bits)) \
  X(UserBufferEncodingUintN_Delete, Code(void*)) \
  X(UserBufferEncodingBool_Create, void*(uint8_t bits)) \
  X(UserBufferEncodingBool_Delete, Code(void*))
// clang-format on

using DeleteFunction = Code(void*);
struct Deleter {
  void operator()(void* handle) const { release(handle); }
  DeleteFunction* release = nullptr;
};
using Handle = std::unique_ptr<void, Deleter>;

struct Api {
  // UNAVAILABLE says what was tried, and what is wrong with it.
  static absl::StatusOr<Api> Open(const std::string& library);

  // OK, or `code` with SNPE's own account of it.
  absl::Status Checked(Code code, std::string_view call) const;
  // The error of a `call` that has just failed, and has no code to return.
  absl::Status LastError(std::string_view call) const;
  // The result of `call`, which has failed if it is null.
  absl::StatusOr<Handle> Own(void* made, DeleteFunction* release, std::string_view call) const;

  absl::StatusOr<Handle> MakeShape(std::span<const int64_t> extents) const;
  absl::StatusOr<Handle> MakeNames(std::span<const std::string> names) const;

#define NNMUX_SNPE_MEMBER(name, ...) std::add_pointer_t<__VA_ARGS__> name = nullptr;
  NNMUX_SNPE_REQUIRED(NNMUX_SNPE_MEMBER)
  NNMUX_SNPE_MAPPING(NNMUX_SNPE_MEMBER)
  NNMUX_SNPE_OPTIONAL(NNMUX_SNPE_MEMBER)
#undef NNMUX_SNPE_MEMBER

  std::string path;
  std::string version;
  bool maps_fds = true;
};

}  // namespace nnmux::snpe

// These call a function of `api`, and name it in any error. The second gives a Handle, which
// Snpe_KIND_Delete releases.
#define NNMUX_SNPE_CALL(api, name, ...) (api).Checked((api).name(__VA_ARGS__), "Snpe_" #name)
#define NNMUX_SNPE_MAKE(api, kind, name, ...) \
  (api).Own((api).name(__VA_ARGS__), (api).kind##_Delete, "Snpe_" #name)
