/* The binary interface of NNStreamer's tensor_filter sub-plugins, from version 2.4 on. Both the
 * backend that hosts them and nnmux's own sub-plugin use it, so it is C.
 *
 * Strings and arrays that a tensors_info holds come from malloc(), which GLib's allocator is. */
#ifndef NNMUX_PROTO_NNSTREAMER_ABI_H_
#define NNMUX_PROTO_NNSTREAMER_ABI_H_

#include <assert.h>
#include <stddef.h>
#include <stdint.h>

#define NNS_LIBRARY "libnnstreamer-single.so"
#define NNS_FILTERS_FOLDER "/usr/lib/nnstreamer/filters"

/* Earlier versions have other sizes, under the same version words. */
#define NNS_VERSION_IS_SUPPORTED(major, minor) ((major) == 2 && (minor) >= 4)

enum { NNS_MAX_RANK = 16, NNS_MAX_TENSORS = 256, NNS_INLINE_TENSORS = 16 };

/* Element types are the positions in this list of ONNX's numbers for them: int32, uint32, int16,
 * uint16, int8, uint8, float64, float32, int64, uint64 and float16. */
#define NNS_ONNX_TYPES 6, 12, 5, 4, 3, 2, 11, 1, 7, 13, 10
enum { NNS_NO_TYPE = 11 };

enum { NNS_STATIC, NNS_FLEXIBLE, NNS_SPARSE, NNS_NO_FORMAT };
enum { NNS_LAYOUT_ANY, NNS_LAYOUT_NHWC, NNS_LAYOUT_NCHW, NNS_LAYOUT_NONE };

/* The bits below NNS_HW_FAMILY's name one maker's device, or one instruction set. */
typedef int32_t nns_hw;
enum {
  NNS_HW_NONE = 0,
  NNS_HW_AUTO = 1,
  NNS_HW_DEFAULT = 2,
  NNS_HW_CPU = 0x1000,
  NNS_HW_GPU = 0x2000,
  NNS_HW_NPU = 0x4000,
  NNS_HW_FAMILY = 0xf000
};

typedef struct nns_memory {
  void* data;
  size_t size;
} nns_memory;

typedef struct nns_tensor_info {
  char* name;
  uint32_t type;
  uint32_t extents[NNS_MAX_RANK]; /* Innermost first, and then zeros. */
} nns_tensor_info;

typedef struct nns_tensors_info {
  uint32_t count;
  nns_tensor_info first[NNS_INLINE_TENSORS];
  nns_tensor_info* rest; /* Null, or room for all the others. */
  uint32_t format;
} nns_tensors_info;

/* A flexible or sparse tensor begins with this, padded with zeros to NNS_HEADER_BYTES. A sparse
 * one's data is `stored` values, and then their uint32 positions. */
typedef struct nns_header {
  uint32_t magic;
  uint32_t version;
  uint32_t type;
  uint32_t extents[NNS_MAX_RANK];
  uint32_t format;
  uint32_t media;
  uint32_t stored;
} nns_header;
#define NNS_HEADER_MAGIC 0xfeedccedU
#define NNS_HEADER_VERSION 0xde001000U /* The low 12 bits are a minor version. */
enum { NNS_HEADER_BYTES = 128, NNS_MEDIA_TENSOR = 4 };

/* A filter's inputs or outputs. */
typedef struct nns_side {
  nns_tensors_info info;
  uint32_t layouts[NNS_MAX_TENSORS];
  uint32_t ranks[NNS_MAX_TENSORS];
} nns_side;

typedef struct nns_properties {
  const char* framework;
  int opened;
  const char** files;
  int file_count;
  int inputs_configured;
  nns_side inputs;
  int outputs_configured;
  nns_side outputs;
  const char* custom;
  nns_hw* hw; /* For V1. */
  int hw_count;
  const char* accelerator; /* For V0. */
  char* shared_key;
  int latency_us;
  int runs_per_1000_seconds;
  int invoke_dynamic;
  /* Hosts of version 2.4.2 and before have none of the rest. */
  uint32_t suspend_ms;
  int invoke_async;
  int (*deliver)(nns_memory* outputs, nns_tensors_info* info, void* context);
  void* deliver_context;
} nns_properties;

typedef struct nns_statistics {
  int64_t runs;
  int64_t run_us;
  int64_t overhead_us;
} nns_statistics;

typedef struct nns_framework_info {
  const char* name;
  int allows_in_place;
  int allocates_outputs;
  int runs_without_model;
  int wants_paths_verified;
  const nns_hw* hw;
  int hw_count;
  nns_hw hw_for_auto; /* In both, a negative number stands for the first of `hw`. */
  nns_hw hw_for_default;
  const nns_statistics* statistics;
} nns_framework_info;

/* A handler returns 0, -ENOENT for an event that it does not know, or another error. */
enum {
  NNS_DESTROY_NOTIFY,
  NNS_RELOAD_MODEL,
  NNS_SET_CUSTOM,
  NNS_SET_INPUT_PROPERTIES,
  NNS_SET_OUTPUT_PROPERTIES,
  NNS_SET_ACCELERATOR,
  NNS_CHECK_AVAILABILITY,
  NNS_SUSPEND,
  NNS_RESUME
};

typedef union nns_event {
  struct {
    const nns_tensors_info* info;
    uint32_t layouts[NNS_MAX_TENSORS];
  } side;
  void* destroyed;
  struct {
    const char** files;
    int count;
  } reload;
  const char* custom;
  struct {
    nns_hw* hw;
    int count;
  } accelerator;
  struct {
    nns_hw hw;
    const char* custom;
  } availability;
} nns_event;

enum { NNS_GET_TENSORS, NNS_SET_INPUTS };

/* The low 16 bits of a framework's version are its own. */
#define NNS_API_V0 UINT64_C(0xdeafdead00000000)
#define NNS_API_V1 UINT64_C(0xdeafdead00010000)
#define NNS_API_OF(framework) ((framework)->version & ~UINT64_C(0xffff))

typedef struct nns_framework nns_framework;

/* In both versions `invoke` returns 0, a negative error, or a positive number to drop the frame. */
typedef struct nns_v0 {
  const char* name;
  int allows_in_place;
  int allocates_outputs;
  int runs_without_model;
  int wants_paths_verified;
  const nns_statistics* statistics;
  int (*invoke)(const nns_properties*, void** state, const nns_memory* inputs, nns_memory* outputs);
  int (*get_inputs)(const nns_properties*, void** state, nns_tensors_info*);
  int (*get_outputs)(const nns_properties*, void** state, nns_tensors_info*);
  int (*set_inputs)(const nns_properties*, void** state, const nns_tensors_info* inputs,
                    nns_tensors_info* outputs);
  void (*destroy)(void** state, void* output);
  int (*reload)(const nns_properties*, void** state);
  int (*handle_event)(int kind, nns_event*);
  int (*check_availability)(nns_hw);
  int (*check_allocates)(void** state); /* 0 if this model does. */
} nns_v0;

typedef struct nns_v1 {
  int (*invoke)(const nns_framework*, nns_properties*, void* state, const nns_memory* inputs,
                nns_memory* outputs);
  int (*describe)(const nns_framework*, const nns_properties*, void* state, nns_framework_info*);
  int (*tensors)(const nns_framework*, const nns_properties*, void* state, int question,
                 nns_tensors_info* inputs, nns_tensors_info* outputs);
  int (*handle_event)(const nns_framework*, const nns_properties*, void* state, int kind,
                      nns_event*);
  void* reserved;
} nns_v1;

struct nns_framework {
  uint64_t version;
  int (*open)(const nns_properties*, void** state);
  void (*close)(const nns_properties*, void** state);
  union {
    nns_v0 v0;
    nns_v1 v1;
  };
};

/* A custom filter exports NNStreamer_custom, which is a pointer to one of these. */
typedef struct nns_custom_filter {
  void* (*init)(const nns_properties*);
  void (*exit)(void* state, const nns_properties*);
  int (*get_inputs)(void* state, const nns_properties*, nns_tensors_info*);
  int (*get_outputs)(void* state, const nns_properties*, nns_tensors_info*);
  int (*set_inputs)(void* state, const nns_properties*, const nns_tensors_info* inputs,
                    nns_tensors_info* outputs);
  int (*invoke)(void* state, const nns_properties*, const nns_memory* inputs, nns_memory* outputs);
  int (*allocate_and_invoke)(void* state, const nns_properties*, const nns_memory* inputs,
                             nns_memory* outputs);
  void (*destroy)(void* output);
} nns_custom_filter;

static_assert(sizeof(nns_tensor_info) == 80 && sizeof(nns_tensors_info) == 1304, "");
static_assert(sizeof(nns_header) == 88 && offsetof(nns_header, format) == 76, "");
static_assert(sizeof(nns_properties) == 6824 && offsetof(nns_properties, inputs) == 32, "");
static_assert(offsetof(nns_properties, outputs) == 3392, "");
static_assert(offsetof(nns_properties, custom) == 6744, "");
static_assert(offsetof(nns_properties, invoke_dynamic) == 6792, "");
static_assert(sizeof(nns_framework_info) == 56 && sizeof(nns_event) == 1032, "");
static_assert(sizeof(nns_framework) == 128 && sizeof(nns_custom_filter) == 64, "");

#endif /* NNMUX_PROTO_NNSTREAMER_ABI_H_ */
