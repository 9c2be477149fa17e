/* MedianBlur: replaces each value of a picture with the median of the window around it, which
 * removes specks from a depth map or a mask and keeps its edges. Border pixels are repeated.
 *
 *   input   float32 [batch, height, width, channels]
 *   output  the same
 *   size    the window's side, which is odd; 3 by default
 *
 *   cc -O2 -shared -fPIC median_blur.c -o median_blur.so $(pkg-config --cflags nnmux)
 */
#include <nnmux/op.h>

enum { kLargestSize = 15, kFloatsPerCacheLine = 16 };

static int64_t window_size(nnmux_op_node* node) { return nnmux_op_int(node, "size", 3); }

/* Each thread's window has cache lines of its own. */
static int64_t window_stride(int64_t size) {
  return (size * size / kFloatsPerCacheLine + 1) * kFloatsPerCacheLine;
}

static nnmux_code validate(nnmux_op_node* node) {
  if (node->input_count != 1 || node->output_count != 1) {
    return node->fail(node, NNMUX_INVALID_ARGUMENT, "expected one input and one output");
  }
  if (node->inputs[0].type != NNMUX_FLOAT32) {
    return node->fail(node, NNMUX_UNSUPPORTED, "the input is not float32");
  }
  const int64_t size = window_size(node);
  if (size < 1 || size > kLargestSize || size % 2 == 0) {
    return node->fail(node, NNMUX_INVALID_ARGUMENT, "size is %lld, expected an odd number up to %d",
                      (long long)size, kLargestSize);
  }
  return NNMUX_OK;
}

static nnmux_code infer_shapes(nnmux_op_node* node) {
  const nnmux_shape* shape = &node->inputs[0].shape;
  if (shape->rank != 4) {
    return node->fail(node, NNMUX_INVALID_ARGUMENT, "the input has rank %d, expected 4",
                      shape->rank);
  }
  node->outputs[0].shape = *shape;
  return NNMUX_OK;
}

static nnmux_code prepare(nnmux_op_node* node) {
  node->scratch_bytes = node->threads * window_stride(window_size(node)) * sizeof(float);
  return NNMUX_OK;
}

static int64_t clamp(int64_t index, int64_t extent) {
  if (index < 0) return 0;
  return index < extent ? index : extent - 1;
}

static void insert_sorted(float* sorted, int64_t count, float value) {
  for (; count > 0 && sorted[count - 1] > value; --count) sorted[count] = sorted[count - 1];
  sorted[count] = value;
}

static void blur_rows(nnmux_op_node* node, void* context, int64_t begin, int64_t end,
                      int32_t thread) {
  const int64_t size = *(const int64_t*)context;
  const int64_t height = node->inputs[0].shape.dims[1];
  const int64_t width = node->inputs[0].shape.dims[2];
  const int64_t channels = node->inputs[0].shape.dims[3];
  const int64_t row_size = width * channels;
  float* window = (float*)node->scratch + thread * window_stride(size);

  for (int64_t row = begin; row < end && !node->is_cancelled(node); ++row) {
    const int64_t y = row % height;
    const float* picture = (const float*)node->inputs[0].data + (row - y) * row_size;
    float* output = (float*)node->outputs[0].data + row * row_size;
    for (int64_t at = 0; at < row_size; ++at) {
      const int64_t x = at / channels;
      int64_t count = 0;
      for (int64_t dy = -size / 2; dy <= size / 2; ++dy) {
        const float* line = picture + clamp(y + dy, height) * row_size + at % channels;
        for (int64_t dx = -size / 2; dx <= size / 2; ++dx) {
          insert_sorted(window, count++, line[clamp(x + dx, width) * channels]);
        }
      }
      output[at] = window[count / 2];
    }
  }
}

static nnmux_code compute(nnmux_op_node* node) {
  if (node->inputs[0].count == 0) return NNMUX_OK;
  const int64_t* dims = node->inputs[0].shape.dims;
  int64_t size = window_size(node);
  const int64_t reads_per_task = 20000; /* Some 100 us. */
  const int64_t grain = reads_per_task / (dims[2] * dims[3] * size * size);
  node->parallel_for(node, dims[0] * dims[1], grain, blur_rows, &size);
  return NNMUX_OK;
}

static const nnmux_type kOutputTypes[] = {NNMUX_FLOAT32};

static const nnmux_op kMedianBlur = {
    .struct_size = sizeof(nnmux_op),
    /* It sorts its own copies, and never reads its output. */
    .flags = NNMUX_OP_ZERO_COPY,
    .name = "custom::MedianBlur",
    .output_types = kOutputTypes,
    .output_type_count = 1,
    .validate = validate,
    .infer_shapes = infer_shapes,
    .prepare = prepare,
    .compute = compute,
};

const nnmux_op_plugin* nnmux_get_op_plugin(void) {
  static const nnmux_op* const kOperators[] = {&kMedianBlur};
  static const nnmux_op_plugin kPlugin = {NNMUX_OP_API_VERSION, sizeof kPlugin, "1.0", kOperators,
                                          1};
  return &kPlugin;
}
