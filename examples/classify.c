/* Draws a disc straight into shared memory and asks the shapes model what it is.
 *
 *   build/examples/classify_c examples/shapes/shapes.onnx
 */
#include <nnmux/nnmux.h>
#include <stdio.h>
#include <stdlib.h>

enum { kSide = 32, kClasses = 4 };
static const char* const kLabels[kClasses] = {"circle", "square", "triangle", "cross"};

typedef struct {
  float picture[kSide][kSide];
  float scores[kClasses];
} Tensors;

static void Check(nnmux_code code) {
  if (code == NNMUX_OK) return;
  fprintf(stderr, "%s\n", nnmux_last_error());
  exit(1);
}

int main(int argc, char** argv) {
  if (argc != 2) {
    fprintf(stderr, "usage: %s shapes.onnx\n", argv[0]);
    return 2;
  }
  nnmux_client* client;
  nnmux_model* model;
  nnmux_buffer* buffer;
  Check(nnmux_connect(NULL, &client));
  Check(nnmux_load_file(client, argv[1], NULL, &model));
  Check(nnmux_buffer_create(client, sizeof(Tensors), &buffer));
  Tensors* tensors = nnmux_buffer_data(buffer);

  /* Bind once. After that, a run copies nothing. */
  const nnmux_region input = {.shape = {4, {1, 1, kSide, kSide}},
                              .buffer = buffer,
                              .offset = offsetof(Tensors, picture),
                              .size = sizeof tensors->picture};
  const nnmux_region output = {
      .buffer = buffer, .offset = offsetof(Tensors, scores), .size = sizeof tensors->scores};
  nnmux_binding* binding;
  Check(nnmux_bind(model, &input, 1, &output, 1, NULL, &binding));

  for (int y = 0; y < kSide; ++y) {
    for (int x = 0; x < kSide; ++x) {
      tensors->picture[y][x] = (x - 16) * (x - 16) + (y - 16) * (y - 16) < 110 ? 0.9f : 0.1f;
    }
  }
  Check(nnmux_run(binding));

  int best = 0;
  for (int i = 1; i < kClasses; ++i) {
    if (tensors->scores[i] > tensors->scores[best]) best = i;
  }
  printf("%s %.2f\n", kLabels[best], tensors->scores[best]);

  nnmux_unbind(binding);
  nnmux_buffer_free(buffer);
  nnmux_unload(model);
  nnmux_disconnect(client);
  return 0;
}
