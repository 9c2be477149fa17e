/* prompted_client NAME: binds a named model that takes and gives one float. For each number on its
 * standard input, it prints the model's answer and its buffer's inode, or the error.
 */
#define _POSIX_C_SOURCE 200809L

#include <nnmux/nnmux.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>

static void Check(nnmux_code code) {
  if (code == NNMUX_OK) return;
  printf("failed: %s\n", nnmux_last_error());
  exit(1);
}

int main(int argc, char** argv) {
  if (argc != 2) return 2;
  setvbuf(stdout, NULL, _IOLBF, 0);
  nnmux_client* client;
  nnmux_model* model;
  nnmux_buffer* buffer;
  nnmux_binding* binding;
  Check(nnmux_connect(NULL, &client));
  Check(nnmux_load_named(client, argv[1], NULL, &model));
  Check(nnmux_buffer_create(client, 2 * sizeof(float), &buffer));
  const nnmux_region input = {.shape = {1, {1}}, .buffer = buffer, .size = sizeof(float)};
  const nnmux_region output = {.buffer = buffer, .offset = sizeof(float), .size = sizeof(float)};
  Check(nnmux_bind(model, &input, 1, &output, 1, NULL, &binding));
  struct stat file;
  if (fstat(nnmux_buffer_fd(buffer), &file) != 0) return 1;

  float* values = nnmux_buffer_data(buffer);
  for (char line[64]; fgets(line, sizeof line, stdin) != NULL;) {
    values[0] = strtof(line, NULL);
    Check(nnmux_run(binding));
    printf("%g %lu\n", values[1], (unsigned long)file.st_ino);
  }
  nnmux_unbind(binding);
  nnmux_buffer_free(buffer);
  nnmux_unload(model);
  nnmux_disconnect(client);
  return 0;
}
