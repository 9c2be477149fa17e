#include "client/nnstreamer/host.h"

#include <dlfcn.h>
#include <errno.h>
#include <stdarg.h>
#include <stdio.h>

Host host;

bool FindHost(void) {
  /* GStreamer keeps its plugins' libraries out of the global scope, so it is asked for by name. */
  void* const library = dlopen(NNS_LIBRARY, RTLD_NOW | RTLD_NOLOAD);
  if (library == NULL) {
    Complain("this program has not loaded " NNS_LIBRARY);
    return false;
  }
  void (*const fetch_version)(unsigned*, unsigned*, unsigned*) =
      dlsym(library, "nnstreamer_version_fetch");
  unsigned major = 0, minor = 0, micro = 0;
  if (fetch_version != NULL) fetch_version(&major, &minor, &micro);
  if (!NNS_VERSION_IS_SUPPORTED(major, minor)) {
    Complain("this is NNStreamer %u.%u, but 2.4 or a later 2.x is needed", major, minor);
    return false;
  }
  host = (Host){
      .probe = dlsym(library, "nnstreamer_filter_probe"),
      .exit = dlsym(library, "nnstreamer_filter_exit"),
      .describe_properties = dlsym(library, "nnstreamer_filter_set_custom_property_desc"),
      .tensor_at = dlsym(library, "gst_tensors_info_get_nth_info"),
      .free_info = dlsym(library, "gst_tensors_info_free"),
      .returns_outputs = minor >= 6,
  };
  return true;
}

int Complain(const char* format, ...) {
  char line[2048];
  va_list rest;
  va_start(rest, format);
  vsnprintf(line, sizeof line, format, rest);
  va_end(rest);
  fprintf(stderr, "tensor_filter framework=nnmux: %s\n", line);
  return -EINVAL;
}
