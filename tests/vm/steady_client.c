/* steady_client MODEL: asks the shapes model about a disc in a dma-buf from the daemon, ten times a
 * second and for ever. It loads and binds once. Each line that it prints is "circle" or, for a run
 * that failed and may be retried, "unavailable". Anything else ends it.
 */
#define _POSIX_C_SOURCE 200809L

#include <linux/magic.h>
#include <nnmux/nnmux.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/vfs.h>
#include <time.h>

enum { kSide = 32, kClasses = 4 };

typedef struct {
  float picture[kSide][kSide];
  float scores[kClasses];
} Tensors;

static void Require(int condition, const char* failure) {
  if (condition) return;
  printf("failed: %s\n", failure);
  exit(1);
}

static void Check(nnmux_code code) { Require(code == NNMUX_OK, nnmux_last_error()); }

int main(int argc, char** argv) {
  Require(argc == 2, "expected the file of the shapes model");
  setvbuf(stdout, NULL, _IOLBF, 0);
  nnmux_client* client;
  nnmux_model* model;
  nnmux_buffer* buffer;
  Check(nnmux_connect(NULL, &client));
  Check(nnmux_load_file(client, argv[1], NULL, &model));
  Check(nnmux_buffer_allocate(client, sizeof(Tensors), NNMUX_BEST_ALLOCATOR, &buffer));
  struct statfs system;
  Require(fstatfs(nnmux_buffer_fd(buffer), &system) == 0 && system.f_type == DMA_BUF_MAGIC,
          "the buffer is not a dma-buf");

  Tensors* tensors = nnmux_buffer_data(buffer);
  const nnmux_region input = {
      .shape = {4, {1, 1, kSide, kSide}}, .buffer = buffer, .size = sizeof tensors->picture};
  const nnmux_region output = {
      .buffer = buffer, .offset = offsetof(Tensors, scores), .size = sizeof tensors->scores};
  nnmux_binding* binding;
  Check(nnmux_bind(model, &input, 1, &output, 1, NULL, &binding));

  Check(nnmux_buffer_begin_access(buffer, NNMUX_WRITE));
  for (int y = 0; y < kSide; ++y) {
    for (int x = 0; x < kSide; ++x) {
      tensors->picture[y][x] = (x - 16) * (x - 16) + (y - 16) * (y - 16) < 110 ? 0.9f : 0.1f;
    }
  }
  Check(nnmux_buffer_end_access(buffer, NNMUX_WRITE));

  for (;; nanosleep(&(struct timespec){.tv_nsec = 100000000}, NULL)) {
    const nnmux_code code = nnmux_run(binding);
    if (code == NNMUX_UNAVAILABLE) {
      puts("unavailable");
      continue;
    }
    Check(code);
    Check(nnmux_buffer_begin_access(buffer, NNMUX_READ_WRITE));
    Require(tensors->scores[0] > 0.5f, "the answer is not a circle");
    tensors->scores[0] = 0;
    Check(nnmux_buffer_end_access(buffer, NNMUX_READ_WRITE));
    puts("circle");
  }
}
