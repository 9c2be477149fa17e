// Operators that show what the host gives a native plugin. Their tensors are float32.
#include <nnmux/op.h>
#include <sched.h>

#include <algorithm>
#include <cstring>
#include <vector>

extern const nnmux_op kFaulty;

namespace {

const float* Input(const nnmux_op_node* node, size_t index = 0) {
  return static_cast<const float*>(node->inputs[index].data);
}
float* Output(const nnmux_op_node* node) { return static_cast<float*>(node->outputs[0].data); }

nnmux_code LikeInput(nnmux_op_node* node) {
  node->outputs[0].shape = node->inputs[0].shape;
  return NNMUX_OK;
}

// Adds those of its inputs that are there.
nnmux_code Sum(nnmux_op_node* node) {
  for (int64_t at = 0; at < node->outputs[0].count; ++at) {
    float sum = 0;
    for (size_t input = 0; input < node->input_count; ++input) {
      if (node->inputs[input].type != NNMUX_ANY_TYPE) sum += Input(node, input)[at];
    }
    Output(node)[at] = sum;
  }
  return NNMUX_OK;
}

template <typename T>
void Append(std::vector<float>& all, nnmux_op_node* node, const char* name, nnmux_op_kind kind) {
  size_t count = 99;
  const T* const values = static_cast<const T*>(node->attribute(node, name, kind, &count));
  if (values == nullptr) all.push_back(-1);
  for (size_t at = 0; values != nullptr && at < count; ++at) all.push_back(values[at]);
}

nnmux_code ListAttributes(nnmux_op_node* node) {
  std::vector<float> all;
  Append<int64_t>(all, node, "int", NNMUX_OP_INT);
  Append<float>(all, node, "int", NNMUX_OP_FLOAT);
  Append<float>(all, node, "float", NNMUX_OP_FLOAT);
  Append<char>(all, node, "string", NNMUX_OP_STRING);
  Append<int64_t>(all, node, "ints", NNMUX_OP_INTS);
  Append<float>(all, node, "ints", NNMUX_OP_FLOATS);
  Append<float>(all, node, "empty", NNMUX_OP_FLOATS);
  Append<float>(all, node, "absent", NNMUX_OP_FLOAT);
  const void* const strings = node->attribute(node, "strings", NNMUX_OP_STRINGS, nullptr);
  all.push_back(static_cast<float>(std::strlen(static_cast<const char* const*>(strings)[1])));
  const void* const tensor = node->attribute(node, "tensor", NNMUX_OP_TENSOR, nullptr);
  all.push_back(*static_cast<const float*>(static_cast<const nnmux_op_tensor*>(tensor)->data));
  all.resize(node->outputs[0].count);
  std::ranges::copy(all, Output(node));
  return NNMUX_OK;
}

// Counts the visits to each element. A thread's byte of scratch says that its number is in use.
nnmux_code CountVisits(nnmux_op_node* node) {
  std::fill_n(Output(node), node->outputs[0].count, 0);
  std::memset(node->scratch, 0, node->threads);
  const auto task = [](nnmux_op_node* node, void*, int64_t begin, int64_t end, int32_t thread) {
    char* const in_use = static_cast<char*>(node->scratch) + thread;
    if (thread >= node->threads || __atomic_test_and_set(in_use, __ATOMIC_ACQUIRE)) {
      node->fail(node, NNMUX_INTERNAL, "thread %d is in use", thread);
    }
    sched_yield();
    for (int64_t at = begin; at < end; ++at) ++Output(node)[at];
    __atomic_clear(in_use, __ATOMIC_RELEASE);
  };
  node->parallel_for(node, node->outputs[0].count, nnmux_op_int(node, "grain", 1), task, nullptr);
  return NNMUX_OK;
}

// The CPU gives zeros. The kernel reverses each pair through local and scratch memory, and adds 7.
constexpr char kEitherSource[] = R"(
kernel void either(global const float* x, global float* y, global float* scratch,
                   local float* pair) {
  pair[get_local_id(0)] = x[get_global_id(0)];
  barrier(CLK_LOCAL_MEM_FENCE);
  scratch[get_global_id(0)] = pair[1 - get_local_id(0)];
  y[get_global_id(0)] = scratch[get_global_id(0)] + ADDED;
})";

nnmux_code PrepareEither(nnmux_op_node* node) {
  if (node->is_opencl == nnmux_op_int(node, "declined_target", -1)) return NNMUX_UNSUPPORTED;
  node->scratch_bytes = node->inputs[0].count * sizeof(float);
  node->work_dimensions = 1;
  node->global_size[0] = nnmux_op_int(node, "global", node->inputs[0].count);
  node->local_size[0] = 2;
  for (int64_t left = nnmux_op_int(node, "arguments", 1); left > 0; --left) {
    node->add_argument(node, 2 * sizeof(float), nullptr);
  }
  return NNMUX_OK;
}

constexpr uint32_t kSize = sizeof(nnmux_op);

const nnmux_op kSum = {.struct_size = kSize,
                       .flags = NNMUX_OP_ZERO_COPY,
                       .name = "Total",
                       .infer_shapes = LikeInput,
                       .compute = Sum};
const nnmux_op kCopiedSum = {
    .struct_size = kSize, .name = "CopiedTotal", .infer_shapes = LikeInput, .compute = Sum};
const nnmux_op kAttributes = {
    .struct_size = kSize, .name = "Attributes", .compute = ListAttributes};
const nnmux_op kVisits = {.struct_size = kSize,
                          .name = "Visits",
                          .infer_shapes = LikeInput,
                          .prepare = [](nnmux_op_node* node) -> nnmux_code {
                            node->scratch_bytes = node->threads;
                            return NNMUX_OK;
                          },
                          .compute = CountVisits};
const nnmux_op kEither = {.struct_size = kSize,
                          .name = "Either",
                          .infer_shapes = LikeInput,
                          .prepare = PrepareEither,
                          .compute = [](nnmux_op_node* node) -> nnmux_code {
                            std::fill_n(Output(node), node->outputs[0].count, 0);
                            return NNMUX_OK;
                          },
                          .opencl_source = kEitherSource,
                          .opencl_kernel = "either",
                          .opencl_options = "-DADDED=7"};
const nnmux_op kMisspelt = {.struct_size = kSize,
                            .name = "Misspelt",
                            .infer_shapes = LikeInput,
                            .opencl_source = "kernel void k(global float* x) { *x = undeclared; }",
                            .opencl_kernel = "k"};

}  // namespace

const nnmux_op_plugin* nnmux_get_op_plugin() {
  static const nnmux_op* const kOperators[] = {&kSum,    &kCopiedSum, &kAttributes, &kVisits,
                                               &kEither, &kMisspelt,  &kFaulty};
  static const nnmux_op_plugin kPlugin = {NNMUX_OP_API_VERSION, sizeof kPlugin, "2.5", kOperators,
                                          std::size(kOperators)};
  return &kPlugin;
}
