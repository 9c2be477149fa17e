// What a custom operator needs of Rockchip's interface, under Rockchip's names, so that these
// examples build without its SDK. They build unchanged with the SDK's header in place of this one.
#pragma once

#include <assert.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

// NOLINTBEGIN(readability-identifier-naming,modernize-use-using)
#define RKNN_SUCC 0
#define RKNN_ERR_FAIL (-1)
#define RKNN_ERR_MALLOC_FAIL (-4)
#define RKNN_ERR_PARAM_INVALID (-5)
#define RKNN_WARNING_SKIP_CUSTOM_OP_COMPUTE (-14)  // From init: use the built-in operator.

#define RKNN_MAX_DIMS 16
#define RKNN_MAX_NAME_LEN 256
#define RKNN_CUSTOM_OP_EXPORT __attribute__((visibility("default")))

typedef uint64_t rknn_context;

typedef enum {
  RKNN_TENSOR_FLOAT32,
  RKNN_TENSOR_FLOAT16,
  RKNN_TENSOR_INT8,
  RKNN_TENSOR_UINT8,
  RKNN_TENSOR_INT16,
  RKNN_TENSOR_UINT16,
  RKNN_TENSOR_INT32,
  RKNN_TENSOR_UINT32,
  RKNN_TENSOR_INT64,
  RKNN_TENSOR_BOOL
} rknn_tensor_type;

typedef enum {
  RKNN_TENSOR_NCHW,
  RKNN_TENSOR_NHWC,
  RKNN_TENSOR_NC1HWC2,
  RKNN_TENSOR_UNDEFINED
} rknn_tensor_format;

typedef enum {
  RKNN_TENSOR_QNT_NONE,
  RKNN_TENSOR_QNT_DFP,
  RKNN_TENSOR_QNT_AFFINE_ASYMMETRIC
} rknn_tensor_qnt_type;

typedef enum { RKNN_TARGET_TYPE_CPU = 1, RKNN_TARGET_TYPE_GPU } rknn_target_type;

typedef enum {
  RKNN_MEMORY_SYNC_TO_DEVICE = 1,
  RKNN_MEMORY_SYNC_FROM_DEVICE,
  RKNN_MEMORY_SYNC_BIDIRECTIONAL
} rknn_mem_sync_mode;

typedef struct {
  uint32_t index, n_dims, dims[RKNN_MAX_DIMS];
  char name[RKNN_MAX_NAME_LEN];
  uint32_t n_elems, size;
  rknn_tensor_format fmt;
  rknn_tensor_type type;
  rknn_tensor_qnt_type qnt_type;
  int8_t fl;
  int32_t zp;
  float scale;
  uint32_t w_stride, size_with_stride;
  uint8_t pass_through;
  uint32_t h_stride;
} rknn_tensor_attr;

// The data begins `offset` bytes into `virt_addr` and into `fd`.
typedef struct {
  void* virt_addr;
  uint64_t phys_addr;
  int32_t fd, offset;
  uint32_t size, flags;
  void* priv_data;
} rknn_tensor_mem;

typedef struct {
  rknn_tensor_attr attr;
  rknn_tensor_mem mem;
} rknn_custom_op_tensor;

typedef struct {
  void *cl_context, *cl_command_queue, *cl_kernel;
} rknn_gpu_op_context;

// One for each node.
typedef struct {
  rknn_target_type target;
  uint64_t internal_ctx;
  rknn_gpu_op_context gpu_ctx;
  void* priv_data;
} rknn_custom_op_context;

typedef struct {
  char name[RKNN_MAX_NAME_LEN];
  rknn_tensor_type dtype;
  uint32_t n_elems;
  void* data;
} rknn_custom_op_attr;

typedef struct {
  uint32_t version;
  rknn_target_type target;
  char op_type[RKNN_MAX_NAME_LEN], cl_kernel_name[RKNN_MAX_NAME_LEN];
  char* cl_kernel_source;  // A file's name if cl_source_size is 0.
  uint64_t cl_source_size;
  char cl_build_options[RKNN_MAX_NAME_LEN];
  // Each takes the inputs, their number, the outputs and theirs. Only compute is required.
  int (*init)(rknn_custom_op_context*, rknn_custom_op_tensor*, uint32_t, rknn_custom_op_tensor*,
              uint32_t);
  int (*prepare)(rknn_custom_op_context*, rknn_custom_op_tensor*, uint32_t, rknn_custom_op_tensor*,
                 uint32_t);
  int (*compute)(rknn_custom_op_context*, rknn_custom_op_tensor*, uint32_t, rknn_custom_op_tensor*,
                 uint32_t);
  int (*compute_native)(rknn_custom_op_context*, rknn_custom_op_tensor*, uint32_t,
                        rknn_custom_op_tensor*, uint32_t);
  int (*destroy)(rknn_custom_op_context*);
} rknn_custom_op;

RKNN_CUSTOM_OP_EXPORT void rknn_custom_op_get_op_attr(rknn_custom_op_context* context,
                                                      const char* name,
                                                      rknn_custom_op_attr* attribute);
RKNN_CUSTOM_OP_EXPORT int rknn_mem_sync(rknn_context context, rknn_tensor_mem* memory,
                                        rknn_mem_sync_mode mode);
// NOLINTEND(readability-identifier-naming,modernize-use-using)

static_assert(sizeof(rknn_tensor_attr) == 376 && offsetof(rknn_tensor_attr, w_stride) == 360, "");
static_assert(sizeof(rknn_custom_op_tensor) == 416 && offsetof(rknn_tensor_mem, offset) == 20, "");
static_assert(sizeof(rknn_custom_op_context) == 48 && sizeof(rknn_custom_op_attr) == 272, "");
static_assert(sizeof(rknn_custom_op) == 832 && offsetof(rknn_custom_op, compute) == 808, "");

#ifdef __cplusplus
}
#endif
