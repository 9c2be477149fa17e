// The operator Faulty. It copies its input, but in the callback `where` it does `what`.
#include <nnmux/op.h>
#include <sys/mman.h>
#include <unistd.h>

#include <cstring>
#include <stdexcept>
#include <string_view>

extern "C" {
int live_instances = 0;
}

namespace {

nnmux_code Misbehave(nnmux_op_node* node, std::string_view callback) {
  if (callback != nnmux_op_string(node, "where", "")) return NNMUX_OK;
  const std::string_view what = nnmux_op_string(node, "what", "");
  if (what == "crash") {
    // A real fault, as an OpenCL driver's handler swallows a signal that is only raised.
    *static_cast<volatile char*>(mmap(nullptr, 1, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0)) =
        0;
  }
  while (what == "hang") pause();
  if (what == "fail") return node->fail(node, NNMUX_INTERNAL, "as %s\x1b", "asked");
  if (what == "decline") return node->fail(node, NNMUX_UNSUPPORTED, "not this one");
  if (what == "code") return NNMUX_OUTPUT_TOO_SMALL;
  if (what == "throw") throw std::runtime_error("as asked");
  if (what == "kind") nnmux_op_int(node, "what", 0);
  if (what == "huge") node->outputs[0].shape = {2, {int64_t{1} << 40, int64_t{1} << 40}};
  if (what == "negative") node->outputs[0].shape = {1, {-4}};
  if (what == "rank") node->outputs[0].shape.rank = 1000;
  if (what == "scratch") node->scratch_bytes = SIZE_MAX;
  if (what == "scribble") *static_cast<float*>(node->inputs[0].data) = 99;
  return NNMUX_OK;
}

}  // namespace

extern const nnmux_op kFaulty = {
    .struct_size = sizeof(nnmux_op),
    .name = "Faulty",
    .validate = [](nnmux_op_node* node) { return Misbehave(node, "validate"); },
    .infer_shapes =
        [](nnmux_op_node* node) {
          node->outputs[0].shape = node->inputs[0].shape;
          return Misbehave(node, "infer_shapes");
        },
    .init =
        [](nnmux_op_node* node) {
          const nnmux_code code = Misbehave(node, "init");
          if (code == NNMUX_OK) __atomic_add_fetch(&live_instances, 1, __ATOMIC_RELAXED);
          return code;
        },
    .prepare = [](nnmux_op_node* node) { return Misbehave(node, "prepare"); },
    .compute =
        [](nnmux_op_node* node) {
          std::memcpy(node->outputs[0].data, node->inputs[0].data,
                      node->inputs[0].count * sizeof(float));
          return Misbehave(node, "compute");
        },
    .destroy =
        [](nnmux_op_node* node) {
          __atomic_sub_fetch(&live_instances, 1, __ATOMIC_RELAXED);
          Misbehave(node, "destroy");
        },
};
