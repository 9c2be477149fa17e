// Rockchip's library, the chip that it drives, and the custom operators stored for it.
#pragma once

#include <string>
#include <vector>

#include "backends/module.h"
#include "backends/rknn/abi.h"
#include "backends/rknn/plugin.h"

namespace nnmux::rknn {

// Each function is rknn_NAME.
struct Runtime {
  static absl::StatusOr<Runtime> Open(const ModuleEnvironment& environment);

  // OK, or what the `code` that `call` returned means, and what to do about it.
  absl::Status Check(int code, std::string_view call) const;

  int (*init)(abi::Handle*, void* model, uint32_t bytes, uint32_t flags, void* more) = nullptr;
  int (*destroy)(abi::Handle) = nullptr;
  int (*query)(abi::Handle, abi::Query, void* answer, uint32_t bytes) = nullptr;
  int (*run)(abi::Handle, void* more) = nullptr;
  int (*inputs_set)(abi::Handle, uint32_t count, abi::Input*) = nullptr;
  int (*outputs_get)(abi::Handle, uint32_t count, abi::Output*, void* more) = nullptr;
  int (*outputs_release)(abi::Handle, uint32_t count, abi::Output*) = nullptr;
  abi::Memory* (*create_mem)(abi::Handle, uint32_t bytes) = nullptr;
  abi::Memory* (*create_mem_from_fd)(abi::Handle, int32_t fd, void* base, uint32_t bytes,
                                     int32_t offset) = nullptr;
  int (*destroy_mem)(abi::Handle, abi::Memory*) = nullptr;
  int (*set_io_mem)(abi::Handle, abi::Memory*, abi::TensorAttributes*) = nullptr;

  // Old versions lack these.
  int (*dup_context)(abi::Handle* from, abi::Handle* to) = nullptr;
  int (*set_core_mask)(abi::Handle, int32_t mask) = nullptr;
  int (*set_input_shapes)(abi::Handle, uint32_t count, abi::TensorAttributes*) = nullptr;
  int (*mem_sync)(abi::Handle, abi::Memory*, abi::Sync) = nullptr;
  int (*register_custom_ops)(abi::Handle, abi::CustomOp*, uint32_t count) = nullptr;

  DeviceInfo device;
  bool has_core_mask = false;  // On a chip with one core, setting it is an error.
  std::vector<Plugin> plugins;
};

}  // namespace nnmux::rknn
