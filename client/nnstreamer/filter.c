/* libnnstreamer_filter_nnmux.so, a sub-plugin of API V1. docs/nnstreamer.md describes it. */
#include <errno.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>

#include "client/nnstreamer/host.h"
#include "client/nnstreamer/options.h"
#include "client/nnstreamer/session.h"
#include "client/nnstreamer/slots.h"
#include "client/nnstreamer/tensors.h"

static const char kName[] = "nnmux";

typedef struct Filter {
  const char* mark; /* kName. */
  /* A program may set a property while the streaming thread runs a frame. */
  pthread_mutex_t mutex;
  Session* session;
} Filter;

static int Open(const nns_properties* properties, void** state) {
  Filter* const filter = malloc(sizeof *filter);
  if (filter == NULL) return -ENOMEM;
  *filter = (Filter){.mark = kName, .mutex = PTHREAD_MUTEX_INITIALIZER};
  const int result = OpenSession(properties, &filter->session);
  if (result == 0) {
    *state = filter;
  } else {
    free(filter);
  }
  return result;
}

static void Close(const nns_properties* properties, void** state) {
  (void)properties;
  Filter* const filter = *state;
  *state = NULL;
  if (filter != NULL) CloseSession(filter->session);
  free(filter);
}

static int Describe(const nns_framework* self, const nns_properties* properties, void* state,
                    nns_framework_info* info) {
  (void)self, (void)properties, (void)state;
  /* Only the daemon knows which of them there are. */
  static const nns_hw kDevices[] = {NNS_HW_CPU, NNS_HW_GPU, NNS_HW_NPU};
  *info = (nns_framework_info){.name = kName,
                               .allocates_outputs = 1,
                               .hw = kDevices,
                               .hw_count = sizeof kDevices / sizeof kDevices[0],
                               .hw_for_auto = NNS_HW_AUTO,
                               .hw_for_default = NNS_HW_AUTO};
  return 0;
}

static int Tensors(const nns_framework* self, const nns_properties* properties, void* state,
                   int question, nns_tensors_info* inputs, nns_tensors_info* outputs) {
  (void)self;
  Filter* filter = state;
  /* To set inputs, NNStreamer's single-shot API passes the address of the state instead. */
  if (filter != NULL && filter->mark != kName) filter = *(Filter**)state;
  if (filter == NULL) return -EINVAL;
  pthread_mutex_lock(&filter->mutex);
  int result =
      question == NNS_GET_TENSORS ? DescribeInputs(filter->session, properties, inputs) : 0;
  if (result == 0) result = DescribeOutputs(filter->session, properties, inputs, outputs);
  pthread_mutex_unlock(&filter->mutex);
  return result;
}

static int Invoke(const nns_framework* self, nns_properties* properties, void* state,
                  const nns_memory* inputs, nns_memory* outputs) {
  (void)self;
  Filter* const filter = state;
  if (filter == NULL) return -EINVAL;
  pthread_mutex_lock(&filter->mutex);
  const int result = RunFrame(filter->session, properties, inputs, outputs);
  pthread_mutex_unlock(&filter->mutex);
  return result;
}

/* Frames go on with the old session while the new one loads, and keep it if that fails. */
static int Replace(Filter* filter, const nns_properties* wanted) {
  Session* other = NULL;
  int result = OpenSession(wanted, &other);
  if (result != 0) return result;
  pthread_mutex_lock(&filter->mutex);
  if (AreSamePorts(ModelOf(other), ModelOf(filter->session))) {
    Session* const old = filter->session;
    filter->session = other;
    other = old;
  } else {
    result = Complain("the new model's inputs or outputs differ from the running one's");
  }
  pthread_mutex_unlock(&filter->mutex);
  CloseSession(other);
  return result;
}

/* A host that closed the filter instead would do so on its timer's thread, under a new frame. */
static int Suspend(Filter* filter) {
  pthread_mutex_lock(&filter->mutex);
  Unbind(filter->session);
  pthread_mutex_unlock(&filter->mutex);
  return 0;
}

/* A stopped element is suspended too, and sends no event if it is then given another model. */
static int Resume(Filter* filter, const nns_properties* properties) {
  pthread_mutex_lock(&filter->mutex);
  const bool is_current = HasModelOf(filter->session, properties);
  pthread_mutex_unlock(&filter->mutex);
  return is_current ? 0 : Replace(filter, properties);
}

static int HandleEvent(const nns_framework* self, const nns_properties* properties, void* state,
                       int kind, nns_event* event) {
  (void)self;
  /* On -ENOENT the host frees the output. */
  if (kind == NNS_DESTROY_NOTIFY) return TakeBack(event->destroyed) ? 0 : -ENOENT;
  if (kind == NNS_SUSPEND && state != NULL) return Suspend(state);
  if (kind == NNS_RESUME && state != NULL) return Resume(state, properties);
  if (kind != NNS_RELOAD_MODEL && kind != NNS_SET_CUSTOM && kind != NNS_SET_ACCELERATOR) {
    return -ENOENT;
  }
  /* The host is only asking whether the event is known. */
  if (event == NULL || state == NULL) return 0;

  nns_properties wanted = {0};
  memcpy(&wanted, properties, offsetof(nns_properties, suspend_ms));
  if (kind == NNS_RELOAD_MODEL) {
    wanted.files = event->reload.files;
    wanted.file_count = event->reload.count;
  } else if (kind == NNS_SET_CUSTOM) {
    wanted.custom = event->custom;
  } else {
    wanted.hw = event->accelerator.hw;
    wanted.hw_count = event->accelerator.count;
  }
  return Replace(state, &wanted);
}

static nns_framework framework = {
    .version = NNS_API_V1,
    .open = Open,
    .close = Close,
    .v1 = {.invoke = Invoke, .describe = Describe, .tensors = Tensors, .handle_event = HandleEvent},
};

__attribute__((constructor)) static void Announce(void) {
  if (FindHost() && host.probe(&framework)) DescribeOptions(kName);
}

__attribute__((destructor)) static void Withdraw(void) {
  if (host.exit != NULL) host.exit(kName);
}
