/* A plugin that cannot be opened, in the way that a macro chooses. */
#include <nnmux/op.h>
#include <signal.h>
#include <unistd.h>

#if defined(CRASH_ON_LOAD)
__attribute__((constructor)) static void on_load(void) { raise(SIGSEGV); }
#elif defined(HANG_ON_LOAD)
__attribute__((constructor)) static void on_load(void) {
  for (;;) pause();
}
#elif defined(NO_ENTRY)
#define nnmux_get_op_plugin misspelt_entry
#endif

#if defined(MISSING_SYMBOL)
nnmux_code defined_nowhere(nnmux_op_node* node);
#define COMPUTE defined_nowhere
#else
#define COMPUTE NULL
#endif

#if defined(NEWER_VERSION)
#define VERSION (NNMUX_OP_API_VERSION + 1)
#else
#define VERSION NNMUX_OP_API_VERSION
#endif

const nnmux_op_plugin* nnmux_get_op_plugin(void) {
  static const nnmux_op kOperator = {
      .struct_size = sizeof(nnmux_op), .name = "Flawed", .compute = COMPUTE};
  static const nnmux_op* const kOperators[] = {&kOperator};
  static const nnmux_op_plugin kPlugin = {VERSION, sizeof kPlugin, "1", kOperators, 1};
  return &kPlugin;
}
