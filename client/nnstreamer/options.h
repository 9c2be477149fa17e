/* What the element's `custom` and `accelerator` properties ask of the daemon. */
#ifndef NNMUX_CLIENT_NNSTREAMER_OPTIONS_H_
#define NNMUX_CLIENT_NNSTREAMER_OPTIONS_H_

#include "nnmux/nnmux.h"
#include "proto/nnstreamer/abi.h"

typedef struct Options {
  nnmux_priority priority;
  int64_t deadline_ns;
  char address[256];
  char device[256];
} Options;

/* Returns 0, or complains. */
int ParseOptions(const nns_properties* properties, Options* options);

/* Tells the host what `custom` may hold. */
void DescribeOptions(const char* framework);

#endif /* NNMUX_CLIENT_NNSTREAMER_OPTIONS_H_ */
