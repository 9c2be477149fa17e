#include "daemon/devices/device_request.h"

#include <algorithm>

#include "absl/strings/ascii.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"

namespace nnmux {
namespace {

constexpr absl::string_view kDevices[] = {"auto",        "cpu",  "gpu",  "npu",    "opencl",
                                          "onnxruntime", "rknn", "snpe", "neuron", "nnstreamer"};
constexpr size_t kLongestRequest = 1000;

}  // namespace

absl::StatusOr<DeviceRequest> DeviceRequest::Parse(std::string_view text,
                                                   std::span<const std::string> modules) {
  if (text.size() > kLongestRequest) {
    return Invalid("the device has ", text.size(), " characters, expected at most ",
                   kLongestRequest);
  }
  const std::vector<absl::string_view> fields = absl::StrSplit(ForAbseil(text), ':');
  DeviceRequest request;
  for (const absl::string_view padded :
       absl::StrSplit(fields[0].empty() ? "auto" : fields[0], ',')) {
    const std::string name(absl::StripAsciiWhitespace(padded));
    if (std::ranges::count(kDevices, name) == 0 && std::ranges::count(modules, name) == 0) {
      return Invalid("unknown device ", Quoted(name), "; expected one or more of ",
                     absl::StrJoin(kDevices, ", "));
    }
    if (std::ranges::count(request.devices, name) == 0) request.devices.push_back(name);
  }
  for (const absl::string_view padded : std::span(fields).subspan(1)) {
    const std::string option(absl::StripAsciiWhitespace(padded));
    if (option == "fp16") {
      request.allow_fp16 = true;
    } else if (option == "intermediates") {
      request.intermediates = true;
    } else {
      return Invalid("unknown device option ", Quoted(option),
                     "; expected fp16 or intermediates, after the whole list of devices");
    }
  }
  return request;
}

}  // namespace nnmux
