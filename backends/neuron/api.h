// The functions of MediaTek's Neuron adapter that nnmux calls.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <string>
#include <tuple>

#include "backends/neuron/codes.h"
#include "base/status.h"

namespace nnmux::neuron {

struct NeuronCompilation;
struct NeuronDevice;
struct NeuronEvent;
struct NeuronExecution;
struct NeuronMemory;
struct NeuronModel;

struct NeuronVersion {
  bool IsAtLeast(int wanted_major, int wanted_minor = 0, int wanted_patch = 0) const {
    return std::tuple<int, int, int>(major, minor, patch) >=
           std::tuple(wanted_major, wanted_minor, wanted_patch);
  }

  uint8_t major = 0;
  uint8_t minor = 0;
  uint8_t patch = 0;
};
static_assert(sizeof(NeuronVersion) == 3);

struct NeuronOperandType {
  OperandCode code;
  uint32_t rank;
  const uint32_t* extents;
  float scale;
  int32_t zero_point;
};
static_assert(offsetof(NeuronOperandType, extents) == 8 &&
              offsetof(NeuronOperandType, scale) == 8 + sizeof(void*) &&
              sizeof(NeuronOperandType) == 16 + sizeof(void*));

struct NeuronChannelScales {
  uint32_t axis;
  uint32_t count;
  const float* scales;
};
static_assert(offsetof(NeuronChannelScales, scales) == 8 &&
              sizeof(NeuronChannelScales) == 8 + sizeof(void*));

inline constexpr size_t kCacheTokenBytes = 32;

// The flush hints: the driver syncs inputs and outputs, or neither.
inline constexpr uint8_t kFlushAll = 0;
inline constexpr uint8_t kFlushNothing = 3;

// OK for 0. Otherwise it names the call and the result.
absl::Status Checked(int result, std::string_view call);

template <typename T>
using Owned = std::unique_ptr<T, void (*)(T*)>;

struct Api {
  // Opens `library`, or else the first of the names that MediaTek has used.
  static absl::StatusOr<Api> Open(const std::string& library);

  std::string path;
  NeuronVersion version;

  int (*Neuron_getDeviceCount)(uint32_t* count);
  int (*Neuron_getDevice)(uint32_t index, NeuronDevice** device);
  int (*NeuronDevice_getName)(const NeuronDevice*, const char** name);

  int (*NeuronModel_create)(NeuronModel** model);
  int (*NeuronModel_addOperand)(NeuronModel*, const NeuronOperandType* type);
  int (*NeuronModel_setOperandValue)(NeuronModel*, int32_t index, const void* data, size_t bytes);
  int (*NeuronModel_setOperandSymmPerChannelQuantParams)(NeuronModel*, int32_t index,
                                                         const NeuronChannelScales* scales);
  int (*NeuronModel_addOperation)(NeuronModel*, int32_t code, uint32_t input_count,
                                  const uint32_t* inputs, uint32_t output_count,
                                  const uint32_t* outputs);
  int (*NeuronModel_identifyInputsAndOutputs)(NeuronModel*, uint32_t input_count,
                                              const uint32_t* inputs, uint32_t output_count,
                                              const uint32_t* outputs);
  int (*NeuronModel_relaxComputationFloat32toFloat16)(NeuronModel*, bool allow);
  int (*NeuronModel_finish)(NeuronModel*);
  int (*NeuronModel_getSupportedOperationsForDevices)(const NeuronModel*,
                                                      const NeuronDevice* const* devices,
                                                      uint32_t device_count, bool* supported);
  void (*NeuronModel_free)(NeuronModel*);

  int (*NeuronCompilation_createForDevices)(NeuronModel*, const NeuronDevice* const* devices,
                                            uint32_t device_count, NeuronCompilation** compilation);
  int (*NeuronCompilation_setPreference)(NeuronCompilation*, int32_t preference);
  int (*NeuronCompilation_setPriority)(NeuronCompilation*, int priority);
  int (*NeuronCompilation_setCaching)(NeuronCompilation*, const char* folder, const uint8_t* token);
  int (*NeuronCompilation_finish)(NeuronCompilation*);
  void (*NeuronCompilation_free)(NeuronCompilation*);

  int (*NeuronMemory_createFromFd)(size_t bytes, int protection, int fd, size_t offset,
                                   NeuronMemory** memory);
  void (*NeuronMemory_free)(NeuronMemory*);

  // A port's index is its place in the lists of identifyInputsAndOutputs. `type` must be null.
  int (*NeuronExecution_create)(NeuronCompilation*, NeuronExecution** execution);
  int (*NeuronExecution_setInput)(NeuronExecution*, int32_t index, const NeuronOperandType* type,
                                  const void* data, size_t bytes);
  int (*NeuronExecution_setOutput)(NeuronExecution*, int32_t index, const NeuronOperandType* type,
                                   void* data, size_t bytes);
  int (*NeuronExecution_setInputFromMemory)(NeuronExecution*, uint32_t index,
                                            const NeuronOperandType* type, const NeuronMemory*,
                                            size_t offset, size_t bytes);
  decltype(NeuronExecution_setInputFromMemory) NeuronExecution_setOutputFromMemory;
  int (*NeuronExecution_setBoostHint)(NeuronExecution*, uint8_t boost);
  int (*NeuronExecution_compute)(NeuronExecution*);
  void (*NeuronExecution_free)(NeuronExecution*);

  // The rest are null where the library lacks them or is older than they are.
  int (*Neuron_getL1MemorySizeKb)(uint32_t* kilobytes);
  int (*NeuronCompilation_setL1MemorySizeKb)(NeuronCompilation*, uint32_t kilobytes);
  int (*NeuronCompilation_setOptimizationHint)(NeuronCompilation*, uint32_t hints);
  int (*NeuronCompilation_setOptimizationString)(NeuronCompilation*, const char* options);
  int (*NeuronCompilation_getSupportedOperations)(NeuronCompilation*, uint32_t count,
                                                  bool* supported);
  int (*NeuronCompilation_getInputPaddedSize)(NeuronCompilation*, int32_t index, size_t* bytes);
  decltype(NeuronCompilation_getInputPaddedSize) NeuronCompilation_getOutputPaddedSize;
  int (*NeuronCompilation_getInputPaddedDimensions)(NeuronCompilation*, int32_t index,
                                                    uint32_t* extents);
  decltype(NeuronCompilation_getInputPaddedDimensions) NeuronCompilation_getOutputPaddedDimensions;
  int (*NeuronExecution_setCacheFlushHint)(NeuronExecution*, uint8_t hint);

  // All of these, or not the first.
  int (*NeuronExecution_startComputeWithDependencies)(NeuronExecution*,
                                                      const NeuronEvent* const* dependencies,
                                                      uint32_t count, uint64_t duration,
                                                      NeuronEvent** event);
  int (*NeuronEvent_getSyncFenceFd)(const NeuronEvent*, int* fd);
  int (*NeuronEvent_wait)(NeuronEvent*);
  void (*NeuronEvent_free)(NeuronEvent*);
};

}  // namespace nnmux::neuron

// NNMUX_NEURON_CALL(api, NeuronModel_finish, model) is the Checked() result of that call.
#define NNMUX_NEURON_CALL(api, function, ...) \
  ::nnmux::neuron::Checked((api).function(__VA_ARGS__), #function)
