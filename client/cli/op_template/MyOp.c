/* The operator MyOp, for nnmux. To begin with it computes y = x * scale. */
#include <nnmux/op.h>

/* Called when a model loads. The node is a client's, so check all that the rest relies on. */
static nnmux_code validate(nnmux_op_node* node) {
  if (node->input_count != 1 || node->output_count != 1) {
    return node->fail(node, NNMUX_INVALID_ARGUMENT, "expected one input and one output");
  }
  if (node->inputs[0].type != NNMUX_FLOAT32 || node->outputs[0].type != NNMUX_FLOAT32) {
    return node->fail(node, NNMUX_UNSUPPORTED, "expected float32 tensors");
  }
  nnmux_op_float(node, "scale", 1); /* This fails the node if it is no number. */
  return NNMUX_OK;
}

/* Called for each new set of input shapes. */
static nnmux_code infer_shapes(nnmux_op_node* node) {
  node->outputs[0].shape = node->inputs[0].shape;
  return NNMUX_OK;
}

static void scale_elements(nnmux_op_node* node, void* context, int64_t begin, int64_t end,
                           int32_t thread) {
  const float scale = *(const float*)context;
  const float* x = node->inputs[0].data;
  float* y = node->outputs[0].data;
  (void)thread;
  for (int64_t i = begin; i < end; ++i) y[i] = x[i] * scale;
}

static nnmux_code compute(nnmux_op_node* node) {
  const int64_t elements_per_task = 200000; /* Enough to be worth waking a thread for. */
  float scale = nnmux_op_float(node, "scale", 1);
  node->parallel_for(node, node->inputs[0].count, elements_per_task, scale_elements, &scale);
  return NNMUX_OK;
}

static const nnmux_op kOperator = {
    .struct_size = sizeof(nnmux_op),
    /* Remove this if compute comes to index or loop by the values in its tensors: see op.h. */
    .flags = NNMUX_OP_ZERO_COPY,
    .name = "custom::MyOp",
    .validate = validate,
    .infer_shapes = infer_shapes,
    .compute = compute,
};

const nnmux_op_plugin* nnmux_get_op_plugin(void) {
  static const nnmux_op* const kOperators[] = {&kOperator};
  static const nnmux_op_plugin kPlugin = {NNMUX_OP_API_VERSION, sizeof kPlugin, "0.1", kOperators,
                                          sizeof kOperators / sizeof kOperators[0]};
  return &kPlugin;
}
