/* Tests MyOp with no daemon: it stands in for nnmux, and makes the same calls in the same order. */
#include <nnmux/op.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define CHECK(condition)                                                      \
  do {                                                                        \
    if (!(condition)) {                                                       \
      fprintf(stderr, "%s:%d: not so: %s\n", __FILE__, __LINE__, #condition); \
      exit(1);                                                                \
    }                                                                         \
  } while (0)

static const float kScale = 2.5f;
static char message[256];

static const void* attribute(nnmux_op_node* node, const char* name, nnmux_op_kind kind,
                             size_t* count) {
  const int found = strcmp(name, "scale") == 0 && kind == NNMUX_OP_FLOAT;
  if (count != NULL) *count = found;
  return found ? &kScale : NULL;
}

static nnmux_code fail(nnmux_op_node* node, nnmux_code code, const char* format, ...) {
  va_list arguments;
  va_start(arguments, format);
  vsnprintf(message, sizeof message, format, arguments);
  va_end(arguments);
  return code;
}

/* In two parts, the later first, as threads might take them. */
static void parallel_for(nnmux_op_node* node, int64_t count, int64_t grain, nnmux_op_task* task,
                         void* context) {
  if (count > 0) task(node, context, count / 2, count, 1);
  if (count > 1) task(node, context, 0, count / 2, 0);
}

static int32_t is_cancelled(const nnmux_op_node* node) { return 0; }

static nnmux_code call(nnmux_code (*callback)(nnmux_op_node*), nnmux_op_node* node) {
  return callback != NULL ? callback(node) : NNMUX_OK;
}

/* Sets the output's shape, and its data, which the caller frees. */
static nnmux_code run(const nnmux_op_tensor* input, nnmux_op_tensor* output) {
  const nnmux_op* op = nnmux_get_op_plugin()->operators[0];
  nnmux_op_node node = {.api_version = NNMUX_OP_API_VERSION,
                        .struct_size = sizeof node,
                        .name = "test",
                        .opset = 1,
                        .threads = 2,
                        .input_count = 1,
                        .output_count = 1,
                        .inputs = input,
                        .outputs = output,
                        .fail = fail,
                        .attribute = attribute,
                        .parallel_for = parallel_for,
                        .is_cancelled = is_cancelled};
  nnmux_code code = call(op->validate, &node);
  if (code == NNMUX_OK) code = call(op->infer_shapes, &node);
  if (code != NNMUX_OK) return code;
  output->count = 1;
  for (int axis = 0; axis < output->shape.rank; ++axis) output->count *= output->shape.dims[axis];

  code = call(op->init, &node);
  if (code != NNMUX_OK) return code;
  code = call(op->prepare, &node);
  if (code == NNMUX_OK) {
    output->data = calloc(output->count, sizeof(int64_t)); /* Room for any type. */
    CHECK(posix_memalign(&node.scratch, 64, node.scratch_bytes) == 0);
    code = call(op->compute, &node);
    free(node.scratch);
  }
  if (op->destroy != NULL) op->destroy(&node);
  return code;
}

static void test_values(void) {
  float x[] = {-2, -1, 0, 1, 2, 4};
  const float expected[] = {-5, -2.5f, 0, 2.5f, 5, 10};
  const nnmux_op_tensor input = {NNMUX_FLOAT32, {2, {2, 3}}, 6, x};
  nnmux_op_tensor output = {.type = NNMUX_FLOAT32};
  const nnmux_code code = run(&input, &output);
  if (code != NNMUX_OK) fprintf(stderr, "%s\n", message);
  CHECK(code == NNMUX_OK);
  CHECK(output.shape.rank == 2 && output.shape.dims[0] == 2 && output.shape.dims[1] == 3);
  for (int i = 0; i < 6; ++i) CHECK(((const float*)output.data)[i] == expected[i]);
  free(output.data);
}

static void test_another_type_is_refused(void) {
  uint8_t x[] = {1};
  const nnmux_op_tensor input = {NNMUX_UINT8, {1, {1}}, 1, x};
  nnmux_op_tensor output = {.type = NNMUX_FLOAT32};
  CHECK(run(&input, &output) == NNMUX_UNSUPPORTED);
}

int main(void) {
  test_values();
  test_another_type_is_refused();
  puts("MyOp: all tests passed");
  return 0;
}
