/* One element's model in the daemon. One thread uses it at a time. Functions that return an int
 * give 0, or complain and give a negative errno. */
#ifndef NNMUX_CLIENT_NNSTREAMER_SESSION_H_
#define NNMUX_CLIENT_NNSTREAMER_SESSION_H_

#include <stdbool.h>

#include "nnmux/nnmux.h"
#include "proto/nnstreamer/abi.h"

typedef struct Session Session;

int OpenSession(const nns_properties* properties, Session** session);
void CloseSession(Session* session);

const nnmux_model_info* ModelOf(const Session* session);
/* Whether the properties still name its model. */
bool HasModelOf(const Session* session, const nns_properties* properties);
/* Frees its shared memory, until the next frame. */
void Unbind(Session* session);

/* The model's inputs, or the properties' where it leaves them open. -ENOENT if they do too. */
int DescribeInputs(Session* session, const nns_properties* properties, nns_tensors_info* inputs);

/* The outputs that follow from `inputs`. */
int DescribeOutputs(Session* session, const nns_properties* properties,
                    const nns_tensors_info* inputs, nns_tensors_info* outputs);

/* Runs one frame of the properties' inputs, and returns 1 if it is dropped. Each output must go to
 * TakeBack() of slots.h, and to free() if that does not know it. */
int RunFrame(Session* session, nns_properties* properties, const nns_memory* inputs,
             nns_memory* outputs);

#endif /* NNMUX_CLIENT_NNSTREAMER_SESSION_H_ */
