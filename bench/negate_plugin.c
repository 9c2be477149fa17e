/* The built-in Neg again, as the plugin operator Negate, for plugin_calls.cc. */
#include <nnmux/op.h>

static nnmux_code infer_shapes(nnmux_op_node* node) {
  node->outputs[0].shape = node->inputs[0].shape;
  return NNMUX_OK;
}

static nnmux_code compute(nnmux_op_node* node) {
  const float* x = node->inputs[0].data;
  float* y = node->outputs[0].data;
  for (int64_t i = 0; i < node->inputs[0].count; ++i) y[i] = -x[i];
  return NNMUX_OK;
}

const nnmux_op_plugin* nnmux_get_op_plugin(void) {
  static const nnmux_op kInPlace = {.struct_size = sizeof(nnmux_op),
                                    .flags = NNMUX_OP_ZERO_COPY,
                                    .name = "bench::Negate",
                                    .infer_shapes = infer_shapes,
                                    .compute = compute};
  static const nnmux_op kOnCopies = {.struct_size = sizeof(nnmux_op),
                                     .name = "bench::NegateCopy",
                                     .infer_shapes = infer_shapes,
                                     .compute = compute};
  static const nnmux_op* const kOperators[] = {&kInPlace, &kOnCopies};
  static const nnmux_op_plugin kPlugin = {NNMUX_OP_API_VERSION, sizeof kPlugin, "1", kOperators, 2};
  return &kPlugin;
}
