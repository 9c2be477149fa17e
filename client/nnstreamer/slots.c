#include "client/nnstreamer/slots.h"

#include <pthread.h>
#include <stdlib.h>
#include <sys/queue.h>

struct Slot {
  nnmux_buffer* outputs;
  nnmux_binding* binding;
  size_t lent;
  bool is_retired;
  LIST_ENTRY(Slot) link;
};

/* Guards the list, `lent` and `is_retired`. No call to the daemon is made under it. */
static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static LIST_HEAD(, Slot) slots;

Slot* NewSlot(nnmux_buffer* outputs, nnmux_binding* binding) {
  Slot* const slot = malloc(sizeof *slot);
  if (slot == NULL) {
    nnmux_unbind(binding);
    nnmux_buffer_free(outputs);
    return NULL;
  }
  *slot = (Slot){.outputs = outputs, .binding = binding};
  pthread_mutex_lock(&mutex);
  LIST_INSERT_HEAD(&slots, slot, link);
  pthread_mutex_unlock(&mutex);
  return slot;
}

/* `slot` may be null. */
static void UnlockAndFreeIfDone(Slot* slot) {
  const bool is_done = slot != NULL && slot->is_retired && slot->lent == 0;
  if (is_done) LIST_REMOVE(slot, link);
  pthread_mutex_unlock(&mutex);
  if (!is_done) return;
  nnmux_buffer_free(slot->outputs);
  free(slot);
}

void RetireSlot(Slot* slot) {
  nnmux_unbind(slot->binding);
  pthread_mutex_lock(&mutex);
  slot->is_retired = true;
  UnlockAndFreeIfDone(slot);
}

nnmux_binding* BindingOf(const Slot* slot) { return slot->binding; }

char* MemoryOf(const Slot* slot) { return nnmux_buffer_data(slot->outputs); }

bool IsLent(const Slot* slot) {
  pthread_mutex_lock(&mutex);
  const bool is_lent = slot->lent > 0;
  pthread_mutex_unlock(&mutex);
  return is_lent;
}

void Lend(Slot* slot, size_t outputs) {
  pthread_mutex_lock(&mutex);
  slot->lent += outputs;
  pthread_mutex_unlock(&mutex);
}

bool TakeBack(const void* output) {
  pthread_mutex_lock(&mutex);
  Slot* slot = NULL;
  LIST_FOREACH(slot, &slots, link) {
    if ((uintptr_t)output - (uintptr_t)MemoryOf(slot) < nnmux_buffer_size(slot->outputs)) break;
  }
  const bool is_found = slot != NULL;
  if (is_found) --slot->lent;
  UnlockAndFreeIfDone(slot);
  return is_found;
}
