/* The shared memory in which a run's outputs travel down the pipeline.
 *
 * GStreamer returns an output from any thread and at any time, even after its element has closed,
 * so slots belong to the process. Everything here is thread-safe. */
#ifndef NNMUX_CLIENT_NNSTREAMER_SLOTS_H_
#define NNMUX_CLIENT_NNSTREAMER_SLOTS_H_

#include <stdbool.h>

#include "nnmux/nnmux.h"

typedef struct Slot Slot;

/* Takes `outputs` and `binding`. Null, with both freed, if memory has run out. */
Slot* NewSlot(nnmux_buffer* outputs, nnmux_binding* binding);
/* Frees the binding now, and the memory once all that was lent has come back. */
void RetireSlot(Slot* slot);

nnmux_binding* BindingOf(const Slot* slot);
char* MemoryOf(const Slot* slot);
bool IsLent(const Slot* slot);
void Lend(Slot* slot, size_t outputs);
/* False if `output` is in no slot. */
bool TakeBack(const void* output);

#endif /* NNMUX_CLIENT_NNSTREAMER_SLOTS_H_ */
