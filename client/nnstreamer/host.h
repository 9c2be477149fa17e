/* The libnnstreamer-single.so that has loaded this sub-plugin. */
#ifndef NNMUX_CLIENT_NNSTREAMER_HOST_H_
#define NNMUX_CLIENT_NNSTREAMER_HOST_H_

#include <stdbool.h>

#include "proto/nnstreamer/abi.h"

typedef struct Host {
  int (*probe)(nns_framework* framework);
  void (*exit)(const char* name);
  void (*describe_properties)(const char* name, const char* property, ...);
  nns_tensor_info* (*tensor_at)(const nns_tensors_info* info, unsigned index);
  void (*free_info)(nns_tensors_info* info);
  /* Version 2.4 gives an output to g_free(), and not back to the sub-plugin, once its element has
   * stopped. Up to 2.4.2 it does so after any dynamic invoke. */
  bool returns_outputs;
} Host;

extern Host host;

/* Fills `host`. False, with a message, if there is no such library or it is too old. */
bool FindHost(void);

/* Prints a line, since a sub-plugin can give its host only a number. Returns -EINVAL. */
__attribute__((format(printf, 1, 2))) int Complain(const char* format, ...);

#endif /* NNMUX_CLIENT_NNSTREAMER_HOST_H_ */
