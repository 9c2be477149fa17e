/* The interface of nnmux's native plugins: shared libraries that add operators.
 *
 * A plugin exports nnmux_get_op_plugin() and links to nothing of nnmux. For each node of a model:
 *
 *   validate                                  when the model loads
 *   infer_shapes                              for each new set of input shapes, and then
 *   init > prepare > compute ... > destroy    once for each instance of the node
 *
 * Threads. An instance has fixed shapes, and is called by one thread at a time. Different instances
 *          are called at once, so keep what changes in `state`, and not in globals.
 * Errors.  A callback returns NNMUX_OK, or what node->fail() returns. Before compute,
 *          NNMUX_UNSUPPORTED declines the node, which goes to the operator's other target or to the
 *          built-in operator that this overrides.
 * Growth.  A struct that has `struct_size` may gain fields at its end, and the others never change.
 *          Zero is the default. Touch a field of the node only if NNMUX_OP_HAS() finds it, unless
 * it is add_argument or comes before that.
 */
#ifndef NNMUX_OP_H_
#define NNMUX_OP_H_

#include "types.h"

#ifdef __cplusplus
extern "C" {
#endif

#define NNMUX_OP_API_VERSION 1

/* Dense, row-major, and aligned to its element size. */
typedef struct nnmux_op_tensor {
  nnmux_type type;   /* NNMUX_ANY_TYPE for an optional input that is left out. */
  nnmux_shape shape; /* In validate, the rank may be NNMUX_UNKNOWN. */
  int64_t count;     /* Of elements, or 0 while the shape is unknown. */
  /* A constant's is always set. The others' are set only in compute, and differ between calls.
   * Never write to an input, and write every element of each output. */
  void* data;
} nnmux_op_tensor;

/* The kinds of attributes, and what node->attribute() points to for each. */
typedef int32_t nnmux_op_kind;
enum {
  NNMUX_OP_INT = 1,     /* int64_t */
  NNMUX_OP_FLOAT = 2,   /* float; integers are converted */
  NNMUX_OP_STRING = 3,  /* char, with a null after the last */
  NNMUX_OP_INTS = 4,    /* int64_t[] */
  NNMUX_OP_FLOATS = 5,  /* float[]; integers are converted */
  NNMUX_OP_STRINGS = 6, /* const char*[] */
  NNMUX_OP_TENSOR = 7   /* nnmux_op_tensor */
};

typedef struct nnmux_op_node nnmux_op_node;

/* Does the items from `begin` to before `end`. `thread` is below node->threads, and no two tasks
 * that run at once have the same. It must not throw. */
typedef void nnmux_op_task(nnmux_op_node* node, void* context, int64_t begin, int64_t end,
                           int32_t thread);

/* What a callback is given. An instance keeps the same one from init to destroy. */
struct nnmux_op_node {
  uint32_t api_version;
  uint32_t struct_size;
  const char* name;
  int32_t opset;         /* The version of the operator's domain in the model. */
  int32_t is_opencl;     /* Which of the operator's targets this is. */
  int32_t threads;       /* The most that parallel_for() uses. */
  int32_t channels_last; /* The model's images are NHWC, as in TFLite, and not NCHW. */
  size_t input_count;
  size_t output_count;
  const nnmux_op_tensor* inputs;
  nnmux_op_tensor* outputs; /* infer_shapes sets each `shape`. */

  void* state; /* The plugin's own, from init to destroy. */
  /* prepare may set `scratch_bytes`, and compute then finds that many at `scratch`, aligned to 64
   * bytes. They count against the client's working memory, and start each call as garbage. */
  size_t scratch_bytes;
  void* scratch;
  /* For OpenCL, prepare may set the work size, of 1 to 3 dimensions. The default is one work-item
   * for each element of the first output. A `local_size` of zeros leaves that to the driver. */
  uint32_t work_dimensions;
  size_t global_size[3];
  size_t local_size[3];

  /* Makes the callback fail with a message, and returns `code`: NNMUX_INVALID_ARGUMENT,
   * NNMUX_UNSUPPORTED, NNMUX_RESOURCE_EXHAUSTED or NNMUX_INTERNAL. Tasks may call it too. */
  nnmux_code (*fail)(nnmux_op_node* node, nnmux_code code, const char* format, ...)
      __attribute__((format(printf, 3, 4)));
  /* Null if the node has no such attribute. Also null, and the callback fails, if it is of another
   * kind. `count`, unless null, receives the number of elements. It lasts as long as `node`. */
  const void* (*attribute)(nnmux_op_node* node, const char* name, nnmux_op_kind kind,
                           size_t* count);
  /* Splits `count` items among tasks of at least `grain`, and returns when all are done. They run
   * on threads of the run's scheduling class. A task should take 50 us or more. */
  void (*parallel_for)(nnmux_op_node* node, int64_t count, int64_t grain, nnmux_op_task* task,
                       void* context);
  /* Non-zero once the result is no longer wanted, and compute may return at once. */
  int32_t (*is_cancelled)(const nnmux_op_node* node);
  /* In prepare, for OpenCL: gives the kernel one more argument. A null `value` stands for `size`
   * bytes of local memory. */
  void (*add_argument)(nnmux_op_node* node, size_t size, const void* value);
};

/* Whether the nnmux that runs the plugin is new enough to have that field of the node. */
#define NNMUX_OP_HAS(node, field) ((node)->struct_size > offsetof(nnmux_op_node, field))

static inline int64_t nnmux_op_int(nnmux_op_node* node, const char* name, int64_t fallback) {
  const int64_t* value = (const int64_t*)node->attribute(node, name, NNMUX_OP_INT, NULL);
  return value != NULL ? *value : fallback;
}
static inline float nnmux_op_float(nnmux_op_node* node, const char* name, float fallback) {
  const float* value = (const float*)node->attribute(node, name, NNMUX_OP_FLOAT, NULL);
  return value != NULL ? *value : fallback;
}
static inline const char* nnmux_op_string(nnmux_op_node* node, const char* name,
                                          const char* fallback) {
  const char* value = (const char*)node->attribute(node, name, NNMUX_OP_STRING, NULL);
  return value != NULL ? value : fallback;
}

enum {
  /* compute works in the client's own memory, with no copies. The client can change that memory at
   * any moment, so set this only if no value that compute reads, from an input or back from an
   * output, can lead it out of bounds or into an endless loop by changing. A graph's int32 and
   * int64 inputs are always copied first. */
  NNMUX_OP_ZERO_COPY = 1
};

/* An operator needs `compute`, an OpenCL kernel, or both. All else but its name is optional. */
typedef struct nnmux_op {
  uint32_t struct_size; /* sizeof(nnmux_op) */
  uint32_t flags;
  const char* name; /* "domain::Name", or "Name" in ONNX's own domain. TFLite has no domains. */
  /* The types that it fixes. NNMUX_ANY_TYPE, or no entry, leaves one to the model, and else to the
   * first input. */
  const nnmux_type* output_types;
  size_t output_type_count;

  /* Checks the counts and types of the tensors, and the attributes: they are a client's. */
  nnmux_code (*validate)(nnmux_op_node* node);
  /* Checks the inputs' shapes, and sets the outputs'. Without it they are those that the model
   * declares, or else those of the rule in the file beside the plugin, and init must check them. */
  nnmux_code (*infer_shapes)(nnmux_op_node* node);
  /* If it fails, destroy is not called. */
  nnmux_code (*init)(nnmux_op_node* node);
  nnmux_code (*prepare)(nnmux_op_node* node);
  nnmux_code (*compute)(nnmux_op_node* node);
  void (*destroy)(nnmux_op_node* node);

  /* The kernel's arguments are a global pointer for each input, null if it is left out, one for
   * each output, one for the scratch memory if there is any, and then those that prepare adds. */
  const char* opencl_source;
  const char* opencl_kernel;
  const char* opencl_options;
} nnmux_op;

typedef struct nnmux_op_plugin {
  uint32_t api_version; /* NNMUX_OP_API_VERSION */
  uint32_t struct_size; /* sizeof(nnmux_op_plugin) */
  const char* version;  /* The plugin's own, for `nnmux op list`. */
  const nnmux_op* const* operators;
  size_t operator_count;
} nnmux_op_plugin;

/* The plugin defines this. What it returns must last as long as the library. */
NNMUX_API const nnmux_op_plugin* nnmux_get_op_plugin(void);

#ifdef __cplusplus
}
#endif

#endif /* NNMUX_OP_H_ */
