// An RKNN custom operator that doubles its input, writes down what it is given, and misbehaves on
// request. The environment's RKNN_PROBE alters its descriptor, and the attribute `does` a node.
#define CL_TARGET_OPENCL_VERSION 120
#include <CL/cl.h>
#include <CL/cl_ext.h>
#include <rknn_custom_op.h>

#include <atomic>
#include <csignal>
#include <cstdlib>
#include <cstring>
#include <stdexcept>
#include <string>

// NOLINTBEGIN(readability-identifier-naming)
extern "C" {
std::string rknn_probe_log;
std::atomic<int> rknn_probe_freed;  // Imports, which a driver may free on a thread of its own.
}
// NOLINTEND(readability-identifier-naming)

namespace {

using Context = rknn_custom_op_context;
using Tensor = rknn_custom_op_tensor;

rknn_custom_op_attr AttributeOf(Context* context, const char* name) {
  rknn_custom_op_attr attribute;
  std::memset(&attribute, 0xfd, sizeof attribute);
  rknn_custom_op_get_op_attr(context, name, &attribute);
  return attribute;
}

bool Does(Context* context, const std::string& action) {
  const rknn_custom_op_attr attribute = AttributeOf(context, "does");
  return attribute.n_elems > 0 && action == static_cast<const char*>(attribute.data);
}

int Enter(Context* context, const std::string& callback) {
  rknn_probe_log += callback + " ";
  return Does(context, "fail in " + callback) ? -7 : RKNN_SUCC;
}

void LogAttribute(Context* context, const char* name) {
  const rknn_custom_op_attr attribute = AttributeOf(context, name);
  rknn_probe_log += std::string(name) + "=";
  if (attribute.data == nullptr) {
    rknn_probe_log += "none" + std::to_string(attribute.n_elems);
  } else if (attribute.dtype == RKNN_TENSOR_UINT8) {
    rknn_probe_log += static_cast<const char*>(attribute.data);
  } else {
    for (uint32_t at = 0; at < attribute.n_elems; ++at) {
      rknn_probe_log += attribute.dtype == RKNN_TENSOR_INT64
                            ? std::to_string(static_cast<int64_t*>(attribute.data)[at]) + "i"
                            : std::to_string(static_cast<float*>(attribute.data)[at]) + "f";
    }
  }
  rknn_probe_log += " ";
}

int Init(Context* context, Tensor* inputs, uint32_t input_count, Tensor*, uint32_t) {
  if (Does(context, "decline")) return RKNN_WARNING_SKIP_CUSTOM_OP_COMPUTE;
  if (const int code = Enter(context, "init")) return code;
  context->priv_data = new int(0);
  if (Does(context, "log attributes")) {
    for (const char* name : {"name", "count", "gain", "pads", "gains", "mode", "missing"})
      LogAttribute(context, name);
  }
  for (uint32_t index = 0; Does(context, "log tensors") && index < input_count; ++index) {
    const rknn_tensor_attr& attr = inputs[index].attr;
    for (const uint32_t number : {attr.index, attr.n_dims, attr.n_elems, attr.size, +attr.fmt + 0U,
                                  +attr.type + 0U, inputs[index].mem.size})
      rknn_probe_log += std::to_string(number) + ",";
    rknn_probe_log += " ";
  }
  return RKNN_SUCC;
}

int Prepare(Context* context, Tensor*, uint32_t, Tensor*, uint32_t) {
  ++*static_cast<int*>(context->priv_data);
  return Enter(context, "prepare");
}

// Like Rockchip's example, it never releases what it imports.
int ComputeOnGpu(Context* context, Tensor& input, Tensor& output) {
  auto* const kernel = static_cast<cl_kernel>(context->gpu_ctx.cl_kernel);
  const bool by_address = Does(context, "import addresses");
  const cl_import_properties_arm properties[] = {CL_IMPORT_TYPE_ARM, CL_IMPORT_TYPE_DMA_BUF_ARM, 0};
  for (rknn_tensor_mem* mem : {&input.mem, &output.mem}) {
    cl_int error = CL_SUCCESS;
    cl_mem buffer =
        clImportMemoryARM(static_cast<cl_context>(context->gpu_ctx.cl_context), CL_MEM_READ_WRITE,
                          by_address ? nullptr : properties, by_address ? mem->virt_addr : &mem->fd,
                          mem->size + (Does(context, "import too much") << 20), &error);
    if (error != CL_SUCCESS) return error;
    clSetKernelArg(kernel, mem == &input.mem ? 0 : 1, sizeof(cl_mem), &buffer);
    if (*static_cast<int*>(context->priv_data) > 1) continue;
    clSetMemObjectDestructorCallback(
        buffer, [](cl_mem, void*) { ++rknn_probe_freed; }, nullptr);
  }
  if (Does(context, "sync first")) {
    for (rknn_tensor_mem* mem : {&input.mem, &output.mem})
      rknn_mem_sync(context->internal_ctx, mem, RKNN_MEMORY_SYNC_BIDIRECTIONAL);
  }
  const size_t count = output.attr.n_elems;
  const cl_int error =
      clEnqueueNDRangeKernel(static_cast<cl_command_queue>(context->gpu_ctx.cl_command_queue),
                             kernel, 1, nullptr, &count, nullptr, 0, nullptr, nullptr);
  if (error != CL_SUCCESS || !Does(context, "finish on the CPU")) return error;
  const int code = rknn_mem_sync(context->internal_ctx, &output.mem, RKNN_MEMORY_SYNC_FROM_DEVICE);
  *static_cast<float*>(output.mem.virt_addr) += 100;
  return code;
}

template <typename T>
void Double(const Tensor& input, const Tensor& output) {
  for (uint32_t at = 0; at < output.attr.n_elems; ++at)
    static_cast<T*>(output.mem.virt_addr)[at] = 2 * static_cast<T*>(input.mem.virt_addr)[at];
}

int Compute(Context* context, Tensor* inputs, uint32_t, Tensor* outputs, uint32_t) {
  if (const int code = Enter(context, "compute")) return code;
  if (Does(context, "crash")) raise(SIGSEGV);
  if (Does(context, "throw")) throw std::runtime_error("thrown");
  if (context->target == RKNN_TARGET_TYPE_GPU) return ComputeOnGpu(context, inputs[0], outputs[0]);
  (inputs[0].attr.type == RKNN_TENSOR_INT64 ? Double<int64_t> : Double<float>)(inputs[0],
                                                                               outputs[0]);
  if (Does(context, "resize")) outputs[0].attr.dims[0] = 1 << 30;
  return RKNN_SUCC;
}

int ComputeNative(Context* context, Tensor*, uint32_t, Tensor*, uint32_t) {
  return Enter(context, "compute_native");
}

int Destroy(Context* context) {
  const int* const runs = static_cast<int*>(context->priv_data);
  rknn_probe_log += std::to_string(*runs) + " runs ";
  delete runs;
  return Enter(context, "destroy");
}

}  // namespace

// As one plugin in the wild has it, with a parameter.
// NOLINTNEXTLINE(readability-identifier-naming)
extern "C" rknn_custom_op* get_rknn_custom_op(uint32_t* count) {
  *count = 1;
  const char* const variable = std::getenv("RKNN_PROBE");
  const std::string variant = variable != nullptr ? variable : "";
  static char file[] = "/data/on/the/board/rknn_probe.cl";
  static char missing_file[] = "missing.cl";
  static rknn_custom_op op;
  op = {3,       RKNN_TARGET_TYPE_CPU, "cstProbe", "Scale", file, 0, "-DFACTOR=2", Init, Prepare,
        Compute, ComputeNative,        Destroy};
  if (variant.starts_with("gpu")) op.target = RKNN_TARGET_TYPE_GPU;
  if (variant == "gpu without its file") op.cl_kernel_source = missing_file;
  if (variant == "gpu without options") op.cl_build_options[0] = '\0';
  if (variant == "gpu without its kernel") std::strcpy(op.cl_kernel_name, "Other");
  if (variant == "no compute") op.compute = nullptr;
  if (variant == "no target") op.target = {};
  if (variant == "LeakyRelu") std::strcpy(op.op_type, "LeakyRelu");
  if (variant == "declining LeakyRelu") {
    std::strcpy(op.op_type, "LeakyRelu");
    op.init = [](Context*, Tensor*, uint32_t, Tensor*, uint32_t) {
      return RKNN_WARNING_SKIP_CUSTOM_OP_COMPUTE;
    };
  }
  return variant == "null" ? nullptr : &op;
}
