// cstCorrelation, an RKNN custom operator for the CPU: the cost volume of optical-flow and stereo
// networks such as FlowNet and PWC-Net.
//
// Its inputs are two feature maps, [N, C, H, W]. With r the attribute `radius`, its output is
// [N, (2r + 1)^2, H, W]: for each shift of up to r rows and columns, the mean over the channels of
// first[y, x] * second[y + dy, x + dx], which is zero outside the map.
#include <rknn_custom_op.h>
#include <stdlib.h>
#include <string.h>

typedef struct {
  int64_t radius;
} Node;

static int Init(rknn_custom_op_context* context, rknn_custom_op_tensor* inputs,
                uint32_t input_count, rknn_custom_op_tensor* outputs, uint32_t output_count) {
  if (input_count != 2 || output_count != 1) return RKNN_ERR_PARAM_INVALID;
  rknn_custom_op_attr attribute;
  rknn_custom_op_get_op_attr(context, "radius", &attribute);
  if (attribute.n_elems != 1 || attribute.dtype != RKNN_TENSOR_INT64) return RKNN_ERR_PARAM_INVALID;
  const int64_t radius = *(const int64_t*)attribute.data;
  if (radius < 0 || radius > 1000) return RKNN_ERR_PARAM_INVALID;

  // The shapes come from the model, so they are checked before they are trusted.
  const uint32_t* dims = inputs[0].attr.dims;
  const uint32_t expected[4] = {dims[0], (2 * radius + 1) * (2 * radius + 1), dims[2], dims[3]};
  if (inputs[0].attr.n_dims != 4 || inputs[1].attr.n_dims != 4 || outputs[0].attr.n_dims != 4 ||
      memcmp(inputs[1].attr.dims, dims, sizeof expected) != 0 ||
      memcmp(outputs[0].attr.dims, expected, sizeof expected) != 0) {
    return RKNN_ERR_PARAM_INVALID;
  }
  Node* node = malloc(sizeof *node);
  if (node == NULL) return RKNN_ERR_MALLOC_FAIL;
  node->radius = radius;
  context->priv_data = node;
  return RKNN_SUCC;
}

static float* DataOf(const rknn_custom_op_tensor* tensor) {
  return (float*)((char*)tensor->mem.virt_addr + tensor->mem.offset);
}

// Adds one channel's products for one shift to `sums`.
static void AddProducts(const float* first, const float* second, int64_t height, int64_t width,
                        int64_t dy, int64_t dx, float weight, float* sums) {
  for (int64_t y = dy < 0 ? -dy : 0; y < height && y + dy < height; ++y) {
    for (int64_t x = dx < 0 ? -dx : 0; x < width && x + dx < width; ++x) {
      sums[y * width + x] += weight * first[y * width + x] * second[(y + dy) * width + x + dx];
    }
  }
}

static int Compute(rknn_custom_op_context* context, rknn_custom_op_tensor* inputs,
                   uint32_t input_count, rknn_custom_op_tensor* outputs, uint32_t output_count) {
  (void)input_count;
  (void)output_count;
  const int64_t radius = ((const Node*)context->priv_data)->radius;
  const uint32_t* dims = inputs[0].attr.dims;
  const int64_t channels = dims[1], height = dims[2], width = dims[3];
  float* sums = DataOf(&outputs[0]);
  for (uint32_t at = 0; at < outputs[0].attr.n_elems; ++at) sums[at] = 0;
  for (int64_t image = 0; image < dims[0]; ++image) {
    for (int64_t dy = -radius; dy <= radius; ++dy) {
      for (int64_t dx = -radius; dx <= radius; ++dx, sums += height * width) {
        for (int64_t channel = 0; channel < channels; ++channel) {
          const int64_t plane = (image * channels + channel) * height * width;
          AddProducts(DataOf(&inputs[0]) + plane, DataOf(&inputs[1]) + plane, height, width, dy, dx,
                      1.0F / (float)channels, sums);
        }
      }
    }
  }
  return RKNN_SUCC;
}

static int Destroy(rknn_custom_op_context* context) {
  free(context->priv_data);
  return RKNN_SUCC;
}

RKNN_CUSTOM_OP_EXPORT rknn_custom_op* get_rknn_custom_op(void) {
  static rknn_custom_op op = {.version = 1,
                              .target = RKNN_TARGET_TYPE_CPU,
                              .op_type = "cstCorrelation",
                              .init = Init,
                              .compute = Compute,
                              .destroy = Destroy};
  return &op;
}
