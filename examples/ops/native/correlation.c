/* Correlation: the cost volume of optical-flow and stereo networks, in OpenCL. For each pixel of
 * the first feature map, and each shift of the second, it is the mean product of their channels.
 * Shifts go by rows and then columns, and give 0 outside the map.
 *
 *   inputs  two of float32 [batch, height, width, channels]
 *   output  float32 [batch, height, width, (2 * radius + 1)^2]
 *   radius  the largest shift; 4 by default
 *
 *   cc -O2 -shared -fPIC correlation.c -o correlation.so $(pkg-config --cflags nnmux)
 */
#include <nnmux/op.h>
#include <string.h>

enum { kLargestRadius = 32 };

static const char kSource[] =
    "kernel void correlate(global const float* first, global const float* second,\n"
    "                      global float* costs, int height, int width, int channels,\n"
    "                      int radius) {\n"
    "  const int shift = get_global_id(0), side = 2 * radius + 1;\n"
    "  const int pixel = get_global_id(1);\n"
    "  const int dy = shift / side - radius, y = pixel / width % height + dy;\n"
    "  const int dx = shift % side - radius, x = pixel % width + dx;\n"
    "  float sum = 0;\n"
    "  if (y >= 0 && y < height && x >= 0 && x < width) {\n"
    "    first += pixel * channels;\n"
    "    second += (pixel + dy * width + dx) * channels;\n"
    "    for (int c = 0; c < channels; ++c) sum += first[c] * second[c];\n"
    "  }\n"
    "  costs[pixel * side * side + shift] = sum / max(channels, 1);\n"
    "}\n";

static int64_t radius_of(nnmux_op_node* node) { return nnmux_op_int(node, "radius", 4); }

static nnmux_code validate(nnmux_op_node* node) {
  if (node->input_count != 2 || node->output_count != 1) {
    return node->fail(node, NNMUX_INVALID_ARGUMENT, "expected two inputs and one output");
  }
  if (node->inputs[0].type != NNMUX_FLOAT32 || node->inputs[1].type != NNMUX_FLOAT32) {
    return node->fail(node, NNMUX_UNSUPPORTED, "the inputs are not both float32");
  }
  const int64_t radius = radius_of(node);
  if (radius < 0 || radius > kLargestRadius) {
    return node->fail(node, NNMUX_INVALID_ARGUMENT, "radius is %lld, expected 0 to %d",
                      (long long)radius, kLargestRadius);
  }
  return NNMUX_OK;
}

static nnmux_code infer_shapes(nnmux_op_node* node) {
  const nnmux_shape* first = &node->inputs[0].shape;
  const nnmux_shape* second = &node->inputs[1].shape;
  if (first->rank != 4 || second->rank != 4 ||
      memcmp(first->dims, second->dims, 4 * sizeof(int64_t)) != 0) {
    return node->fail(node, NNMUX_INVALID_ARGUMENT, "expected inputs of one shape, of rank 4");
  }
  const int64_t side = 2 * radius_of(node) + 1;
  node->outputs[0].shape = *first;
  node->outputs[0].shape.dims[3] = side * side;
  return NNMUX_OK;
}

/* No tensor is over 4 GiB, so an int can index any float. */
static void add_int(nnmux_op_node* node, int64_t value) {
  const int32_t argument = (int32_t)value;
  node->add_argument(node, sizeof argument, &argument);
}

static nnmux_code prepare(nnmux_op_node* node) {
  const int64_t* dims = node->inputs[0].shape.dims;
  node->work_dimensions = 2;
  node->global_size[0] = node->outputs[0].shape.dims[3];
  node->global_size[1] = dims[0] * dims[1] * dims[2];
  for (int axis = 1; axis < 4; ++axis) add_int(node, dims[axis]);
  add_int(node, radius_of(node));
  return NNMUX_OK;
}

static const nnmux_type kOutputTypes[] = {NNMUX_FLOAT32};

static const nnmux_op kCorrelation = {
    .struct_size = sizeof(nnmux_op),
    .name = "custom::Correlation",
    .output_types = kOutputTypes,
    .output_type_count = 1,
    .validate = validate,
    .infer_shapes = infer_shapes,
    .prepare = prepare,
    .opencl_source = kSource,
    .opencl_kernel = "correlate",
    .opencl_options = "-cl-mad-enable",
};

const nnmux_op_plugin* nnmux_get_op_plugin(void) {
  static const nnmux_op* const kOperators[] = {&kCorrelation};
  static const nnmux_op_plugin kPlugin = {NNMUX_OP_API_VERSION, sizeof kPlugin, "1.0", kOperators,
                                          1};
  return &kPlugin;
}
