// Configuration values, accelerators and error reports.
#include <cstdarg>
#include <cstdio>
#include <cstdlib>
#include <cstring>

#include "absl/strings/match.h"
#include "backends/nnstreamer/common/accelerators.h"
#include "backends/nnstreamer/common/tensors_info.h"
#include "backends/nnstreamer/stand_in/exports.h"
#include "base/status.h"

namespace nnmux::nnstreamer {
namespace {

// "cpu.neon" is unknown but on Arm.
bool IsUsable(const char* accelerator) {
  return accelerator != nullptr && (!absl::StartsWithIgnoreCase(accelerator, "cpu.neon") ||
                                    AcceleratorNamed("cpu.neon") != NNS_HW_NONE);
}

}  // namespace

// With no NNStreamer there is no nnstreamer.ini, which leaves the environment.
NNS_EXPORT char* nnsconf_get_custom_value_string(const char* group, const char* key) {
  const char* const value = std::getenv(Cat("NNSTREAMER_", group, "_", key).c_str());
  return value != nullptr ? strdup(value) : nullptr;
}

NNS_EXPORT int nnsconf_get_custom_value_bool(const char* group, const char* key, int otherwise) {
  char* const value = nnsconf_get_custom_value_string(group, key);
  const auto begins = [&](std::initializer_list<const char*> starts) {
    for (const char* const start : starts) {
      if (value != nullptr && absl::StartsWithIgnoreCase(value, start)) return true;
    }
    return false;
  };
  if (begins({"1", "t", "y", "on"})) otherwise = 1;
  if (begins({"0", "f", "n", "of"})) otherwise = 0;
  std::free(value);
  return otherwise;
}

NNS_EXPORT nns_hw get_accl_hw_type(const char* name) {
  return name != nullptr ? AcceleratorNamed(name) : NNS_HW_NONE;
}

NNS_EXPORT const char* get_accl_hw_str(nns_hw hw) { return AcceleratorName(hw); }

struct AcceleratorQuestion {
  const char* text;
  const char** offered;  // Up to a null.
  const char* for_auto;
  const char* for_default;
};

NNS_EXPORT nns_hw parse_accl_hw_fill(AcceleratorQuestion question) {
  std::vector<const char*> offered;
  for (const char** name = question.offered; name != nullptr && *name != nullptr; ++name) {
    if (IsUsable(*name)) offered.push_back(*name);
  }
  if (offered.empty()) return NNS_HW_NONE;
  const nns_hw hw = ParseAccelerators(question.text, offered).front();
  if (hw != NNS_HW_AUTO && hw != NNS_HW_DEFAULT) return hw;
  const char* const choice = hw == NNS_HW_AUTO ? question.for_auto : question.for_default;
  return AcceleratorNamed(IsUsable(choice) ? choice : offered.front());
}

NNS_EXPORT int find_key_strv(const char** names, const char* name) {
  for (int index = 0; names != nullptr && name != nullptr && names[index] != nullptr; ++index) {
    if (absl::EqualsIgnoreCase(names[index], name)) return index;
  }
  return -1;
}

// NNStreamer's logging macros call these two.
NNS_EXPORT char* _backtrace_to_string() { return strdup(""); }

NNS_EXPORT void _nnstreamer_error_write(const char* format, ...) {
  va_list rest;
  va_start(rest, format);
  std::vfprintf(stderr, format, rest);
  va_end(rest);
  std::fputc('\n', stderr);
}

}  // namespace nnmux::nnstreamer
