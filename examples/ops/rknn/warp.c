// cstWarp, an RKNN custom operator for the GPU: backward warping by an optical flow, as in PWC-Net
// and in frame interpolation.
//
// Its inputs are a feature map, [N, C, H, W], and a flow in pixels, [N, 2, H, W], with dx before
// dy. Its output is the map sampled bilinearly at (x + dx, y + dy), and zero outside it.
#define CL_TARGET_OPENCL_VERSION 120
#include <CL/cl.h>
#include <CL/cl_ext.h>
#include <rknn_custom_op.h>
#include <string.h>

static char source[] =
    "float Pixel(global const float* plane, float x, float y) {\n"
    "  const int width = get_global_size(0), height = get_global_size(1);\n"
    "  const bool inside = x >= 0 && y >= 0 && x < width && y < height;\n"
    "  return inside ? plane[(int)y * width + (int)x] : OUTSIDE;\n"
    "}\n"
    "kernel void Warp(global const float* map, int map_at, global const float* flow, int flow_at,\n"
    "                 global float* warped, int warped_at, int channels) {\n"
    "  const int area = get_global_size(0) * get_global_size(1), plane = get_global_id(2);\n"
    "  const int pixel = get_global_id(1) * get_global_size(0) + get_global_id(0);\n"
    "  flow += flow_at + plane / channels * 2 * area + pixel;\n"
    "  map += map_at + plane * area;\n"
    "  const float x = get_global_id(0) + flow[0], y = get_global_id(1) + flow[area];\n"
    "  const float left = floor(x), top = floor(y);\n"
    "  warped[warped_at + plane * area + pixel] =\n"
    "      mix(mix(Pixel(map, left, top), Pixel(map, left + 1, top), x - left),\n"
    "          mix(Pixel(map, left, top + 1), Pixel(map, left + 1, top + 1), x - left), y - top);\n"
    "}\n";

// The shapes come from the model, so they are checked before they are trusted.
static int Init(rknn_custom_op_context* context, rknn_custom_op_tensor* inputs,
                uint32_t input_count, rknn_custom_op_tensor* outputs, uint32_t output_count) {
  (void)context;
  if (input_count != 2 || output_count != 1) return RKNN_ERR_PARAM_INVALID;
  const uint32_t* dims = inputs[0].attr.dims;
  const uint32_t flow[4] = {dims[0], 2, dims[2], dims[3]};
  const int fits = inputs[0].attr.n_dims == 4 && inputs[1].attr.n_dims == 4 &&
                   outputs[0].attr.n_dims == 4 &&
                   memcmp(inputs[1].attr.dims, flow, sizeof flow) == 0 &&
                   memcmp(outputs[0].attr.dims, dims, sizeof flow) == 0;
  return fits ? RKNN_SUCC : RKNN_ERR_PARAM_INVALID;
}

// Makes a tensor's buffer and its offset the kernel's arguments `index` and `index` + 1.
static cl_int Pass(const rknn_gpu_op_context* gpu, rknn_custom_op_tensor* tensor, cl_uint index,
                   cl_mem* buffer) {
  const cl_import_properties_arm properties[] = {CL_IMPORT_TYPE_ARM, CL_IMPORT_TYPE_DMA_BUF_ARM, 0};
  rknn_tensor_mem* mem = &tensor->mem;
  const cl_int at = mem->offset / (cl_int)sizeof(float);
  cl_int error = CL_SUCCESS;
  *buffer = clImportMemoryARM(gpu->cl_context, CL_MEM_READ_WRITE, properties, &mem->fd,
                              mem->offset + mem->size, &error);
  if (error == CL_SUCCESS) error = clSetKernelArg(gpu->cl_kernel, index, sizeof(cl_mem), buffer);
  return error == CL_SUCCESS ? clSetKernelArg(gpu->cl_kernel, index + 1, sizeof at, &at) : error;
}

static int Compute(rknn_custom_op_context* context, rknn_custom_op_tensor* inputs,
                   uint32_t input_count, rknn_custom_op_tensor* outputs, uint32_t output_count) {
  (void)input_count;
  (void)output_count;
  if (outputs[0].attr.n_elems == 0) return RKNN_SUCC;
  const rknn_gpu_op_context* gpu = &context->gpu_ctx;
  const uint32_t* dims = inputs[0].attr.dims;
  const size_t work[3] = {dims[3], dims[2], (size_t)dims[0] * dims[1]};
  rknn_custom_op_tensor* tensors[3] = {&inputs[0], &inputs[1], &outputs[0]};
  cl_mem buffers[3] = {NULL};

  cl_int error = clSetKernelArg(gpu->cl_kernel, 6, sizeof dims[1], &dims[1]);
  for (cl_uint index = 0; index < 3 && error == CL_SUCCESS; ++index) {
    error = Pass(gpu, tensors[index], 2 * index, &buffers[index]);
  }
  if (error == CL_SUCCESS) {
    error = clEnqueueNDRangeKernel(gpu->cl_command_queue, gpu->cl_kernel, 3, NULL, work, NULL, 0,
                                   NULL, NULL);
  }
  if (error == CL_SUCCESS) error = clFinish(gpu->cl_command_queue);
  for (int index = 0; index < 3; ++index) {
    if (buffers[index] != NULL) clReleaseMemObject(buffers[index]);
  }
  return error == CL_SUCCESS ? RKNN_SUCC : RKNN_ERR_FAIL;
}

RKNN_CUSTOM_OP_EXPORT rknn_custom_op* get_rknn_custom_op(void) {
  static rknn_custom_op op = {.version = 1,
                              .target = RKNN_TARGET_TYPE_GPU,
                              .op_type = "cstWarp",
                              .cl_kernel_name = "Warp",
                              .cl_kernel_source = source,
                              .cl_source_size = sizeof source - 1,
                              .cl_build_options = "-DOUTSIDE=0.0f",
                              .init = Init,
                              .compute = Compute};
  return &op;
}
