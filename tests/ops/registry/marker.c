/* Plugins whose results show which of them ran. Each variant is a macro. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "nnmux/op.h"

#if defined(VERSION2)
#define MARK 2000
#else
#define MARK 1000
#endif

/* y = x * gain + MARK, with x repeated until y is full. A node's name can ask for a fault. */
static nnmux_code Compute(nnmux_op_node* node) {
  if (strcmp(node->name, "crash") == 0) abort();
  float gain = nnmux_op_float(node, "gain", 1);
  size_t size = 0;
  const void* raw = node->attribute(node, "custom_options", NNMUX_OP_STRING, &size);
  if (size == sizeof gain) memcpy(&gain, raw, size);
  if (nnmux_op_int(node, "by_layout", 0) && NNMUX_OP_HAS(node, channels_last))
    gain = node->channels_last ? 2 : 3;
  const float* x = node->inputs[0].data;
  float* y = node->outputs[0].data;
  for (int64_t at = 0; at < node->outputs[0].count; ++at)
    y[at] = x[at % node->inputs[0].count] * gain + MARK;
  for (size_t output = 1; output < node->output_count; ++output) {
    int64_t* positions = node->outputs[output].data;
    for (int64_t at = 0; at < node->outputs[output].count; ++at) positions[at] = at;
  }
  return NNMUX_OK;
}

static nnmux_code DeclineIfNamed(nnmux_op_node* node, const char* start) {
  if (strncmp(node->name, start, strlen(start)) != 0) return NNMUX_OK;
  return node->fail(node, NNMUX_UNSUPPORTED, "not this one");
}
static nnmux_code Validate(nnmux_op_node* node) { return DeclineIfNamed(node, "early"); }
static nnmux_code Init(nnmux_op_node* node) { return DeclineIfNamed(node, "late"); }

#define CALLBACKS \
  .struct_size = sizeof(nnmux_op), .validate = Validate, .init = Init, .compute = Compute

#if defined(RELU)
static const nnmux_op kRelu = {CALLBACKS, .name = "Relu"};
static const nnmux_op* const kOperators[] = {&kRelu};
#elif defined(CROWDED)
static char names[1025][16];
static nnmux_op crowd[1025];
static const nnmux_op* kOperators[1025];
#else
static nnmux_code KeepShape(nnmux_op_node* node) {
  node->outputs[0].shape = node->inputs[0].shape;
  return NNMUX_OK;
}
static const nnmux_op kMark = {CALLBACKS, .name = "test::Mark", .infer_shapes = KeepShape};
static const nnmux_op kFill = {CALLBACKS, .name = "test::Fill"};
static const nnmux_op* const kOperators[] = {&kMark, &kFill};
#endif

const nnmux_op_plugin* nnmux_get_op_plugin(void) {
  static const nnmux_op_plugin kPlugin = {NNMUX_OP_API_VERSION, sizeof kPlugin, "1.0", kOperators,
                                          sizeof kOperators / sizeof kOperators[0]};
#if defined(HANGING)
  for (;;) pause();
#elif defined(CRASHING)
  abort();
#elif defined(CROWDED)
  for (int index = 0; index < 1025; ++index) {
    snprintf(names[index], sizeof names[index], "Op%d", index);
    crowd[index] = (nnmux_op){CALLBACKS, .name = names[index]};
    kOperators[index] = &crowd[index];
  }
#endif
  return &kPlugin;
}
