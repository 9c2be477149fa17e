#include "client/nnstreamer/session.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "client/nnstreamer/host.h"
#include "client/nnstreamer/options.h"
#include "client/nnstreamer/slots.h"
#include "client/nnstreamer/tensors.h"

enum {
  /* A queue may hold 200 frames, and each slot is a binding and a buffer of the tenant's. The last
   * slot is never lent: its outputs are copied to the heap. */
  kMostSlots = 16,
  kAlignment = 64,
  /* The first room for an output whose size depends on the data. */
  kFirstRoom = 64 << 10,
};

struct Session {
  Options options;
  char* name;
  nnmux_client* client;
  nnmux_model* model;
  const nnmux_model_info* info;
  /* So that a model with state has one state, whichever slot a frame gets. */
  nnmux_stream* stream;

  /* Null until the first frame. The rest is for that frame's shapes. */
  nnmux_buffer* input_buffer;
  nnmux_shape bound_shapes[NNS_MAX_TENSORS];
  nnmux_region inputs[NNS_MAX_TENSORS];
  nnmux_region outputs[NNS_MAX_TENSORS];
  Slot* slots[kMostSlots];

  /* Scratch. */
  nnmux_shape input_shapes[NNS_MAX_TENSORS];
  nnmux_shape output_shapes[NNS_MAX_TENSORS];
};

static int Check(nnmux_code code) {
  if (code == NNMUX_OK) return 0;
  Complain("%s", nnmux_last_error());
  /* Never ENOENT, which means "not implemented" to the host. */
  switch (code) {
    case NNMUX_PERMISSION_DENIED:
      return -EACCES;
    case NNMUX_RESOURCE_EXHAUSTED:
      return -ENOMEM;
    case NNMUX_UNAVAILABLE:
      return -ECONNREFUSED;
    default:
      return -EINVAL;
  }
}

static int Connect(Session* session, const nns_properties* properties) {
  if (properties->file_count != 1) return Complain("'model' must be one file, or a model's name");
  const char* const model = session->name = strdup(properties->files[0]);
  if (model == NULL) return -ENOMEM;
  const bool is_file = strchr(model, '/') != NULL || access(model, F_OK) == 0;
  int result = ParseOptions(properties, &session->options);
  const Options* const options = &session->options;
  const nnmux_load_options load = {sizeof load, options->device[0] ? options->device : NULL};
  const nnmux_stream_options stream = {sizeof stream, options->priority};
  if (result == 0) result = Check(nnmux_connect(options->address, &session->client));
  if (result == 0) {
    result = Check((is_file ? nnmux_load_file : nnmux_load_named)(session->client, model, &load,
                                                                  &session->model));
  }
  if (result == 0) result = CheckPorts(session->info = nnmux_describe(session->model));
  if (result == 0) result = Check(nnmux_stream_open(session->model, &stream, &session->stream));
  return result;
}

int OpenSession(const nns_properties* properties, Session** session) {
  Session* const opened = calloc(1, sizeof *opened);
  if (opened == NULL) return -ENOMEM;
  const int result = Connect(opened, properties);
  if (result == 0) {
    *session = opened;
  } else {
    CloseSession(opened);
  }
  return result;
}

static void RetireSlots(Session* session) {
  for (size_t index = 0; index < kMostSlots; ++index) {
    if (session->slots[index] != NULL) RetireSlot(session->slots[index]);
    session->slots[index] = NULL;
  }
}

void Unbind(Session* session) {
  RetireSlots(session);
  nnmux_buffer_free(session->input_buffer);
  session->input_buffer = NULL;
}

void CloseSession(Session* session) {
  Unbind(session);
  nnmux_stream_close(session->stream);
  nnmux_unload(session->model);
  nnmux_disconnect(session->client);
  free(session->name);
  free(session);
}

const nnmux_model_info* ModelOf(const Session* session) { return session->info; }

bool HasModelOf(const Session* session, const nns_properties* properties) {
  return properties->file_count == 1 && strcmp(properties->files[0], session->name) == 0;
}

int DescribeInputs(Session* session, const nns_properties* properties, nns_tensors_info* inputs) {
  const nnmux_model_info* const info = session->info;
  bool are_fixed = true;
  for (size_t index = 0; index < info->input_count; ++index)
    are_fixed &= IsKnown(&info->inputs[index]->shape);
  if (!are_fixed) {
    const nns_tensor_info* const first = &properties->inputs.info.first[0];
    if (first->type == NNS_NO_TYPE || first->extents[0] == 0) return -ENOENT;
    const int result = ReadInputs(info, &properties->inputs.info, session->input_shapes);
    if (result != 0) return result;
  }
  WriteTensors(info->inputs, are_fixed ? NULL : session->input_shapes, info->input_count, inputs);
  return 0;
}

static int AskForOutputShapes(Session* session) {
  return Check(nnmux_output_shapes(session->model, session->input_shapes,
                                   session->info->input_count, session->output_shapes,
                                   session->info->output_count));
}

int DescribeOutputs(Session* session, const nns_properties* properties,
                    const nns_tensors_info* inputs, nns_tensors_info* outputs) {
  int result = ReadInputs(session->info, inputs, session->input_shapes);
  if (result == 0) result = AskForOutputShapes(session);
  if (result != 0) return result;
  const nnmux_port* const* const ports = session->info->outputs;
  for (size_t index = 0; index < session->info->output_count; ++index) {
    /* What a loop gives, say, is only the model's claim. Each frame checks it. */
    if (!IsKnown(&session->output_shapes[index]))
      session->output_shapes[index] = ports[index]->shape;
  }
  WriteTensors(ports, session->output_shapes, session->info->output_count, outputs);
  if (outputs->format == NNS_STATIC || properties->invoke_dynamic) return 0;
  return Complain("an output's shape depends on the data; set invoke-dynamic=true");
}

/* Puts the regions one after another in a new buffer. */
static int LayOut(Session* session, nnmux_region* regions, size_t count, nnmux_buffer** buffer) {
  size_t end = 0;
  for (size_t index = 0; index < count; ++index) {
    regions[index].offset = end;
    end += (regions[index].size / kAlignment + 1) * kAlignment;
  }
  const int result = Check(nnmux_buffer_create(session->client, end, buffer));
  for (size_t index = 0; result == 0 && index < count; ++index) regions[index].buffer = *buffer;
  return result;
}

static int Rebind(Session* session) {
  const nnmux_model_info* const info = session->info;
  Unbind(session);
  const int result = AskForOutputShapes(session);
  if (result != 0) return result;
  for (size_t index = 0; index < info->output_count; ++index) {
    const nnmux_shape* const shape = &session->output_shapes[index];
    session->outputs[index].size =
        IsKnown(shape) ? BytesOf(info->outputs[index], shape) : (size_t)kFirstRoom;
  }
  for (size_t index = 0; index < info->input_count; ++index) {
    const nnmux_shape* const shape = &session->input_shapes[index];
    session->bound_shapes[index] = *shape;
    session->inputs[index] =
        (nnmux_region){.shape = *shape, .size = BytesOf(info->inputs[index], shape)};
  }
  return LayOut(session, session->inputs, info->input_count, &session->input_buffer);
}

static int CopyInputs(Session* session, const nns_properties* properties,
                      const nns_memory* inputs) {
  const size_t count = session->info->input_count;
  int result = ReadInputs(session->info, &properties->inputs.info, session->input_shapes);
  if (result == 0 && (session->input_buffer == NULL ||
                      !AreSameShapes(session->input_shapes, session->bound_shapes, count))) {
    result = Rebind(session);
  }
  if (result != 0) return result;
  for (size_t index = 0; index < count; ++index) {
    const nnmux_region* const region = &session->inputs[index];
    if (inputs[index].size != region->size) {
      return Complain("input %zu has %zu bytes, but its shape needs %zu", index, inputs[index].size,
                      region->size);
    }
    memcpy((char*)nnmux_buffer_data(region->buffer) + region->offset, inputs[index].data,
           region->size);
  }
  return 0;
}

static int MakeSlot(Session* session, Slot** slot) {
  const nnmux_model_info* const info = session->info;
  const nnmux_bind_options options = {.struct_size = sizeof options,
                                      .deadline_ns = session->options.deadline_ns,
                                      .stream = session->stream};
  nnmux_buffer* buffer = NULL;
  nnmux_binding* binding = NULL;
  int result = LayOut(session, session->outputs, info->output_count, &buffer);
  if (result == 0) {
    result = Check(nnmux_bind(session->model, session->inputs, info->input_count, session->outputs,
                              info->output_count, &options, &binding));
  }
  if (result != 0) {
    nnmux_buffer_free(buffer);
    return result;
  }
  *slot = NewSlot(buffer, binding);
  return *slot != NULL ? 0 : -ENOMEM;
}

/* Doubles what the outputs that did not fit need, so that slow growth seldom costs a second run. */
static void MakeRoom(Session* session, const nnmux_binding* binding) {
  for (size_t index = 0; index < session->info->output_count; ++index) {
    size_t needed = 0;
    nnmux_binding_output(binding, index, NULL, &needed);
    if (needed > session->outputs[index].size) session->outputs[index].size = 2 * needed;
  }
  RetireSlots(session);
}

/* Sets `at` to the slot that has the outputs. */
static int RunInFreeSlot(Session* session, size_t* at) {
  /* A filter behind a named model may give another size each time that it is asked. */
  enum { kMostTries = 8 };
  for (int tries = 1;; ++tries) {
    for (*at = 0; session->slots[*at] != NULL && IsLent(session->slots[*at]);) ++*at;
    const int result = session->slots[*at] != NULL ? 0 : MakeSlot(session, &session->slots[*at]);
    if (result != 0) return result;
    nnmux_binding* const binding = BindingOf(session->slots[*at]);
    const nnmux_code code = nnmux_run(binding);
    if (code == NNMUX_DROPPED || code == NNMUX_DEADLINE_MISSED) return 1;
    if (code != NNMUX_OUTPUT_TOO_SMALL || tries == kMostTries) return Check(code);
    MakeRoom(session, binding);
  }
}

static int MoveToHeap(nns_memory* outputs, size_t count) {
  for (size_t index = 0; index < count; ++index) {
    void* const copy = malloc(outputs[index].size);
    if (copy == NULL) {
      while (index > 0) free(outputs[--index].data);
      return -ENOMEM;
    }
    outputs[index].data = memcpy(copy, outputs[index].data, outputs[index].size);
  }
  return 0;
}

int RunFrame(Session* session, nns_properties* properties, const nns_memory* inputs,
             nns_memory* outputs) {
  size_t at = 0;
  int result = CopyInputs(session, properties, inputs);
  if (result == 0) result = RunInFreeSlot(session, &at);
  if (result != 0) return result;

  Slot* const slot = session->slots[at];
  const size_t count = session->info->output_count;
  for (size_t index = 0; index < count; ++index) {
    size_t size = 0;
    nnmux_binding_output(BindingOf(slot), index, &session->output_shapes[index], &size);
    if (!properties->invoke_dynamic && size != outputs[index].size) {
      return Complain(
          "output %zu has %zu bytes, but the pipeline agreed on %zu; set "
          "invoke-dynamic=true",
          index, size, outputs[index].size);
    }
    if (size == 0) return 1; /* NNStreamer has no empty tensors. */
    outputs[index] = (nns_memory){MemoryOf(slot) + session->outputs[index].offset, size};
  }
  if (properties->invoke_dynamic) {
    WriteTensors(session->info->outputs, session->output_shapes, count, &properties->outputs.info);
    properties->outputs.info.format = NNS_FLEXIBLE;
  }
  if (at == kMostSlots - 1 || !host.returns_outputs) return MoveToHeap(outputs, count);
  Lend(slot, count);
  return 0;
}
