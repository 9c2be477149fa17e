#include "client/nnstreamer/options.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "client/nnstreamer/host.h"

void DescribeOptions(const char* framework) {
  host.describe_properties(
      framework, "priority", "The scheduling class: realtime, normal or background.", "deadline",
      "Milliseconds after which a frame is stopped and dropped.", "device",
      "nnmux devices in order of preference, such as rknn+cpu, in place of 'accelerator'.",
      "address", "The daemon's socket, in place of NNMUX_ADDRESS or the system's.", NULL);
}

static int Keep(const char* key, const char* value, char* to, size_t room) {
  if (strlen(value) >= room) return Complain("custom: '%s' is over %zu bytes", key, room - 1);
  memcpy(to, value, strlen(value) + 1);
  return 0;
}

static int ParseItem(const char* key, const char* value, Options* options) {
  if (strcasecmp(key, "priority") == 0) {
    static const char* const kClasses[] = {[NNMUX_REALTIME] = "realtime",
                                           [NNMUX_NORMAL] = "normal",
                                           [NNMUX_BACKGROUND] = "background"};
    for (options->priority = NNMUX_REALTIME; options->priority <= NNMUX_BACKGROUND;
         ++options->priority) {
      if (strcasecmp(value, kClasses[options->priority]) == 0) return 0;
    }
    return Complain("custom: priority is '%s'; expected realtime, normal or background", value);
  }
  if (strcasecmp(key, "deadline") == 0) {
    char* end = NULL;
    const long long milliseconds = strtoll(value, &end, 10);
    if (*end != '\0' || milliseconds < 1 || milliseconds > INT32_MAX) {
      return Complain("custom: deadline is '%s'; expected a number of milliseconds", value);
    }
    options->deadline_ns = milliseconds * 1000000;
    return 0;
  }
  if (strcasecmp(key, "address") == 0) {
    return Keep(key, value, options->address, sizeof options->address);
  }
  if (strcasecmp(key, "device") != 0) {
    return Complain("custom: unknown key '%s'; expected priority, deadline, device or address",
                    key);
  }
  const int result = Keep(key, value, options->device, sizeof options->device);
  for (char* plus = options->device; (plus = strchr(plus, '+')) != NULL;) *plus = ',';
  return result;
}

/* "key:value,key:value", as NNStreamer's own sub-plugins have it. */
static int ParseCustom(const char* custom, Options* options) {
  char* const text = strdup(custom);
  if (text == NULL) return -ENOMEM;
  int result = 0;
  char* rest = text;
  for (char* item; result == 0 && (item = strsep(&rest, ",")) != NULL;) {
    item += strspn(item, " ");
    if (*item == '\0') continue;
    const char* const key = strsep(&item, ":");
    result = item != NULL ? ParseItem(key, item + strspn(item, " "), options)
                          : Complain("custom: '%s' is not key:value", key);
  }
  free(text);
  return result;
}

static const char* DeviceOf(nns_hw hw) {
  if (hw == NNS_HW_NONE) return "cpu"; /* accelerator=false */
  switch (hw & NNS_HW_FAMILY) {
    case NNS_HW_CPU:
      return "cpu";
    case NNS_HW_GPU:
      return "gpu";
    case NNS_HW_NPU:
      return "npu";
    default:
      return "auto";
  }
}

int ParseOptions(const nns_properties* properties, Options* options) {
  *options = (Options){0};
  for (int index = 0; index < properties->hw_count; ++index) {
    const char* const device = DeviceOf(properties->hw[index]);
    if (strstr(options->device, device) != NULL) continue;
    const size_t used = strlen(options->device);
    snprintf(options->device + used, sizeof options->device - used, "%s%s", used > 0 ? "," : "",
             device);
  }
  return properties->custom != NULL ? ParseCustom(properties->custom, options) : 0;
}
