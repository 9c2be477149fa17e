/* A model's ports in NNStreamer's terms. Functions that return an int give 0, or complain. */
#ifndef NNMUX_CLIENT_NNSTREAMER_TENSORS_H_
#define NNMUX_CLIENT_NNSTREAMER_TENSORS_H_

#include <stdbool.h>

#include "nnmux/nnmux.h"
#include "proto/nnstreamer/abi.h"

/* Whether NNStreamer can carry this many tensors, of these types. */
int CheckPorts(const nnmux_model_info* model);

bool IsKnown(const nnmux_shape* shape);
bool AreSameShapes(const nnmux_shape* a, const nnmux_shape* b, size_t count);
bool AreSamePorts(const nnmux_model_info* a, const nnmux_model_info* b);
size_t BytesOf(const nnmux_port* port, const nnmux_shape* shape);

/* The shapes, of the ports' ranks, of a pipeline's input tensors. */
int ReadInputs(const nnmux_model_info* model, const nns_tensors_info* info, nnmux_shape* shapes);
/* Replaces `info`, which is flexible if a shape is unknown or empty. Null `shapes` are the ports'.
 */
void WriteTensors(const nnmux_port* const* ports, const nnmux_shape* shapes, size_t count,
                  nns_tensors_info* info);

#endif /* NNMUX_CLIENT_NNSTREAMER_TENSORS_H_ */
