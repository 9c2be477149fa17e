/* A client for tests that need another process:  c_client SOCKET MODEL ACTION [UID]
 *
 * MODEL is the file of CountingModel(). It connects, as UID if that is given, binds, and then:
 *   check    runs with known answers, and exits
 *   busy     prints "ready" and runs without end
 *   orphan   forks a child that keeps the sockets until MODEL is deleted, and exits
 *   status   prints the daemon's status, and exits
 */
#define _POSIX_C_SOURCE 200809L

#include <nnmux/nnmux.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static void Check(nnmux_code code) {
  if (code == NNMUX_OK) return;
  printf("error %d: %s\n", (int)code, nnmux_last_error());
  exit(1);
}

int main(int argc, char** argv) {
  if (argc < 4 || (argc > 4 && setuid((uid_t)atoi(argv[4])) != 0)) return 2;
  const char* action = argv[3];
  nnmux_client* client;
  nnmux_model* model;
  nnmux_buffer* buffer;
  nnmux_binding* binding;
  Check(nnmux_connect(argv[1], &client));
  Check(nnmux_load_file(client, argv[2], NULL, &model));
  Check(nnmux_buffer_create(client, 128, &buffer));
  const nnmux_region input = {.buffer = buffer, .offset = 0, .size = 8};
  const nnmux_region output = {.buffer = buffer, .offset = 64, .size = 4};
  Check(nnmux_bind(model, &input, 1, &output, 1, NULL, &binding));
  int64_t* trips = nnmux_buffer_data(buffer);
  const float* total = (const float*)(trips + 8);

  if (strcmp(action, "check") == 0) {
    for (*trips = 0; *trips < 200; ++*trips) {
      Check(nnmux_run(binding));
      if (*total != (float)*trips) return 3;
    }
  } else if (strcmp(action, "busy") == 0) {
    *trips = INT64_MAX;
    Check(nnmux_submit(binding));
    puts("ready");
    fflush(stdout);
    Check(nnmux_wait(binding, -1));
  } else if (strcmp(action, "orphan") == 0) {
    if (fork() == 0) {
      while (access(argv[2], F_OK) == 0) sleep(1);
    }
    _exit(0);
  } else {
    char* json;
    Check(nnmux_status(client, &json));
    puts(json);
    nnmux_free_string(json);
  }
  nnmux_disconnect(client);
  nnmux_unload(model);
  nnmux_buffer_free(buffer);
  nnmux_unbind(binding);
  return 0;
}
