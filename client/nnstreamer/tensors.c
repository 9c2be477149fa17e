#include "client/nnstreamer/tensors.h"

#include <string.h>

#include "client/nnstreamer/host.h"

static const nnmux_type kTypes[NNS_NO_TYPE] = {NNS_ONNX_TYPES};

static uint32_t TypeOf(const nnmux_port* port) {
  const nnmux_type wanted = port->type == NNMUX_BOOL ? NNMUX_UINT8 : port->type;
  uint32_t type = 0;
  while (type < NNS_NO_TYPE && kTypes[type] != wanted) ++type;
  return type;
}

static int CheckSide(const nnmux_port* const* ports, size_t count, const char* side) {
  if (count < 1 || count > NNS_MAX_TENSORS) {
    return Complain("the model has %zu %s, but NNStreamer carries from 1 to 256", count, side);
  }
  for (size_t index = 0; index < count; ++index) {
    if (TypeOf(ports[index]) == NNS_NO_TYPE) {
      return Complain("number %zu of the model's %s is %s, a type that NNStreamer lacks", index,
                      side, nnmux_type_name(ports[index]->type));
    }
  }
  return 0;
}

int CheckPorts(const nnmux_model_info* model) {
  const int result = CheckSide(model->inputs, model->input_count, "inputs");
  return result != 0 ? result : CheckSide(model->outputs, model->output_count, "outputs");
}

bool IsKnown(const nnmux_shape* shape) {
  for (int axis = 0; axis < shape->rank; ++axis) {
    if (shape->dims[axis] == NNMUX_UNKNOWN) return false;
  }
  return shape->rank != NNMUX_UNKNOWN;
}

bool AreSameShapes(const nnmux_shape* a, const nnmux_shape* b, size_t count) {
  for (size_t index = 0; index < count; ++index) {
    if (a[index].rank != b[index].rank) return false;
    for (int axis = 0; axis < a[index].rank; ++axis) {
      if (a[index].dims[axis] != b[index].dims[axis]) return false;
    }
  }
  return true;
}

static bool AreSameSides(const nnmux_port* const* a, const nnmux_port* const* b, size_t count) {
  for (size_t index = 0; index < count; ++index) {
    if (a[index]->type != b[index]->type || !AreSameShapes(&a[index]->shape, &b[index]->shape, 1)) {
      return false;
    }
  }
  return true;
}

bool AreSamePorts(const nnmux_model_info* a, const nnmux_model_info* b) {
  return a->input_count == b->input_count && a->output_count == b->output_count &&
         AreSameSides(a->inputs, b->inputs, a->input_count) &&
         AreSameSides(a->outputs, b->outputs, a->output_count);
}

size_t BytesOf(const nnmux_port* port, const nnmux_shape* shape) {
  size_t bytes = nnmux_type_size(port->type);
  for (int axis = 0; axis < shape->rank; ++axis) bytes *= (size_t)shape->dims[axis];
  return bytes;
}

int ReadInputs(const nnmux_model_info* model, const nns_tensors_info* info, nnmux_shape* shapes) {
  if (info->count != model->input_count) {
    return Complain("the model takes %zu tensors, but the stream has %u", model->input_count,
                    info->count);
  }
  for (unsigned index = 0; index < info->count; ++index) {
    const nnmux_port* const port = model->inputs[index];
    const nns_tensor_info* const tensor = host.tensor_at(info, index);
    if (tensor->type != TypeOf(port)) {
      return Complain("input %u must be %s, but is %s", index, nnmux_type_name(port->type),
                      tensor->type < NNS_NO_TYPE ? nnmux_type_name(kTypes[tensor->type]) : "unset");
    }
    int given = 0;
    while (given < NNS_MAX_RANK && tensor->extents[given] != 0) ++given;
    /* Outer extents of 1 may be there or not. */
    const int rank = port->shape.rank == NNMUX_UNKNOWN ? given : port->shape.rank;
    while (given > rank && tensor->extents[given - 1] == 1) --given;
    if (given > rank) return Complain("input %u has %d axes, but must have %d", index, given, rank);
    shapes[index].rank = rank;
    for (int inner = 0; inner < rank; ++inner)
      shapes[index].dims[rank - 1 - inner] = inner < given ? tensor->extents[inner] : 1;
  }
  return 0;
}

void WriteTensors(const nnmux_port* const* ports, const nnmux_shape* shapes, size_t count,
                  nns_tensors_info* info) {
  host.free_info(info);
  info->count = count;
  for (unsigned index = 0; index < count; ++index) {
    const nnmux_shape* const shape = shapes != NULL ? &shapes[index] : &ports[index]->shape;
    nns_tensor_info* const tensor = host.tensor_at(info, index);
    tensor->name = strdup(ports[index]->name);
    tensor->type = TypeOf(ports[index]);
    if (!IsKnown(shape) || BytesOf(ports[index], shape) == 0) {
      info->format = NNS_FLEXIBLE;
      continue;
    }
    tensor->extents[0] = 1; /* For a scalar. */
    for (int inner = 0; inner < shape->rank; ++inner)
      tensor->extents[inner] = shape->dims[shape->rank - 1 - inner];
  }
}
