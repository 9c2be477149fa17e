/* What the manual's C takes for granted. test_programs.py supplies examples.inc. */
#include <nnmux/nnmux.h>
#include <stdio.h>
#include <string.h>

#define BEGIN(name) \
  {                 \
    puts(name);     \
    if (strcmp(name, "buffers-1") != 0) { /* That needs a real fence, and is only compiled. */
#define END \
  }         \
  }

static int next_frame(void* pixels) {
  static int frames = 3;
  return pixels != NULL && frames-- > 0;
}

static int wrong_answers = 0;
static void use(const void* scores) { wrong_answers += *(const float*)scores != 1; }

int main(void) {
  nnmux_client* client;
  nnmux_model* model;
  nnmux_buffer* pixels;
  nnmux_binding *binding, *detect, *track;
  nnmux_region input = {.shape = {4, {1, 3, 224, 224}}, .size = 3 * 224 * 224 * sizeof(float)};
  nnmux_region output = {.size = 1000 * sizeof(float)};
  nnmux_connect(NULL, &client);
  nnmux_load_file(client, "classifier.onnx", NULL, &model);
  nnmux_buffer_create(client, 2304 * 1088 * 3 / 2, &pixels);
  nnmux_buffer_create(client, input.size, &input.buffer);
  nnmux_buffer_create(client, output.size, &output.buffer);
  nnmux_bind(model, &input, 1, &output, 1, NULL, &binding);
  nnmux_model* detector = model;
  nnmux_region boxes = output;
  int camera_fd = -1, sync_file = -1, fd = -1, quitting = 0;

#include "examples.inc"

  fputs(nnmux_last_error(), stderr);
  return *nnmux_last_error() != '\0' || wrong_answers > 0;
}
