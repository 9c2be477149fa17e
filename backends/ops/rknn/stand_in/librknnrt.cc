// All that an RKNN custom operator may call in Rockchip's runtime, and the one function of Arm's
// OpenCL driver that it must.
#include "backends/ops/rknn/stand_in/services.h"

namespace rk = nnmux::rknn::abi;

#pragma GCC visibility push(default)
// NOLINTBEGIN(readability-identifier-naming)
extern "C" {

[[gnu::visibility("default")]] const nnmux::ops::RknnServices* nnmux_rknn_services = nullptr;

void rknn_custom_op_get_op_attr(rk::OpContext* context, const char* name,
                                rk::OpAttribute* attribute) {
  nnmux_rknn_services->get_attribute(context, name, attribute);
}

int rknn_mem_sync(rk::Handle /*context*/, rk::Memory* memory, rk::Sync direction) {
  return nnmux_rknn_services->sync(memory, direction);
}

void* clImportMemoryARM(void* context, uint64_t flags, const intptr_t* properties, void* memory,
                        size_t bytes, int32_t* error) {
  return nnmux_rknn_services->import(context, flags, properties, memory, bytes, error);
}

}  // extern "C"
// NOLINTEND(readability-identifier-naming)
#pragma GCC visibility pop
