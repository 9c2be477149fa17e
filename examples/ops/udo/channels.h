/* What the three libraries of the package Channels share. */
#ifndef CHANNELS_H_
#define CHANNELS_H_

#include <string.h>

#include "snpe_udo.h"

#define CHANNELS_VERSION                                                   \
  {                                                                        \
    {1, 0, 0}, { API_VERSION_MAJOR, API_VERSION_MINOR, API_VERSION_TEENY } \
  }

static inline float float_parameter(uint32_t count, const SnpeUdo_Param_t* parameters,
                                    const char* name, float otherwise) {
  for (uint32_t i = 0; i < count; ++i) {
    if (strcmp(parameters[i].paramName, name) == 0) {
      return parameters[i].scalarParam.dataValue.floatValue;
    }
  }
  return otherwise;
}

/* A UDO's tensors have their channels last. */
static inline uint32_t channel_count(const SnpeUdo_TensorParam_t* tensor) {
  return tensor->currDimensions[tensor->tensorRank - 1];
}

static inline size_t pixel_count(const SnpeUdo_TensorParam_t* tensor) {
  size_t count = 1;
  for (uint32_t axis = 0; axis + 1 < tensor->tensorRank; ++axis) {
    count *= tensor->currDimensions[axis];
  }
  return count;
}

#endif
