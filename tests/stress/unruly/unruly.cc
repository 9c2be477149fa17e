// A plugin that misbehaves on request. A copy named NAME.so has the operator test::NAME, which
// turns {x, anything} into {x + 1, its worker's pid}.
//
// A node's attribute `load`, `run` or `unload` says what it does then; in a run, only if x is
// negative. The file $UNRULY_ORDERS/NAME says what the next worker does as it opens the plugin.
#include <dlfcn.h>
#include <nnmux/op.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <unistd.h>

#include <atomic>
#include <csignal>
#include <cstdlib>
#include <filesystem>
#include <fstream>

namespace {

constexpr int kControlFd = 3;

void Misbehave(std::string_view what) {
  if (what.empty()) return;
  if (what == "segfault")
    *static_cast<volatile char*>(mmap(nullptr, 1, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0)) =
        0;
  if (what == "abort") std::abort();
  if (what == "exit") std::exit(3);
  if (what == "stop") raise(SIGSTOP);
  for (std::atomic<bool> spins = what == "spin"; spins;) {
  }
  if (what == "reply") {
    // A whole reply to a call that was never made, or a part of one.
    const uint32_t reply[512] = {1, 0, UINT32_MAX};
    send(kControlFd, reply, getpid() % 2 == 0 ? sizeof reply : 7, 0);
  }
  while (true) pause();
}

nnmux_code Misbehave(nnmux_op_node* node, const char* when) {
  Misbehave(nnmux_op_string(node, when, ""));
  return NNMUX_OK;
}

nnmux_code Compute(nnmux_op_node* node) {
  const float x = *static_cast<const float*>(node->inputs[0].data);
  auto* const output = static_cast<float*>(node->outputs[0].data);
  output[0] = x + 1;
  output[1] = static_cast<float>(getpid());
  return x < 0 ? Misbehave(node, "run") : NNMUX_OK;
}

}  // namespace

const nnmux_op_plugin* nnmux_get_op_plugin() {
  Dl_info library = {};
  dladdr(&kControlFd, &library);
  const std::filesystem::path stem = std::filesystem::path(library.dli_fname).stem();
  const std::filesystem::path order = std::getenv("UNRULY_ORDERS") / stem;
  std::string what;
  std::ifstream(order) >> what;
  unlink(order.c_str());
  Misbehave(what);

  static const std::string kName = "test::" + stem.string();
  static const nnmux_op kOperator = {
      .struct_size = sizeof(nnmux_op),
      .name = kName.c_str(),
      .validate = [](nnmux_op_node* node) { return Misbehave(node, "load"); },
      .compute = Compute,
      .destroy = [](nnmux_op_node* node) { Misbehave(node, "unload"); }};
  static const nnmux_op* const kOperators[] = {&kOperator};
  static const nnmux_op_plugin kPlugin = {NNMUX_OP_API_VERSION, sizeof kPlugin, "1", kOperators, 1};
  return &kPlugin;
}
