// How the stand-in librknnrt.so reaches the module.
#pragma once

#include "backends/rknn/abi.h"

namespace nnmux::ops {

struct RknnServices {
  void (*get_attribute)(rknn::abi::OpContext* context, const char* name,
                        rknn::abi::OpAttribute* attribute);
  int (*sync)(rknn::abi::Memory* memory, rknn::abi::Sync direction);
  // clImportMemoryARM, without OpenCL's headers.
  void* (*import)(void* context, uint64_t flags, const intptr_t* properties, void* memory,
                  size_t bytes, int32_t* error);
};

// The stand-in exports a pointer to one under this name, for the module to set.
inline constexpr char kRknnServices[] = "nnmux_rknn_services";

}  // namespace nnmux::ops
