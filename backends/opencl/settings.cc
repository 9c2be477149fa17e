#include "backends/opencl/settings.h"

#include "absl/strings/numbers.h"
#include "backends/vendor/choice.h"

namespace nnmux::opencl {

using vendor::ParseNumber;

absl::StatusOr<Settings> Settings::Parse(const std::map<std::string, std::string>& given) {
  Settings settings;
  for (const auto& [name, text] : given) {
    if (name == "library") {
      settings.library = text;
    } else if (name == "platform") {
      settings.platform = text;
    } else if (name == "device") {
      settings.device = text;
    } else if (name == "method") {
      settings.method = text;
    } else if (name == "tune_ms") {
      NNMUX_ASSIGN_OR_RETURN(settings.tune_ms, ParseNumber(name, text, 0, 3'600'000));
    } else if (name == "slice_us") {
      NNMUX_ASSIGN_OR_RETURN(settings.slice_us, ParseNumber(name, text, 1, 1'000'000));
    } else if (name == "import_dma_bufs") {
      if (!absl::SimpleAtob(text, &settings.import_dma_bufs)) {
        return Invalid("setting ", name, " is ", Quoted(text), ", expected true or false");
      }
    } else {
      return Invalid("unknown setting ", Quoted(name),
                     ", expected library, platform, device, method, tune_ms, slice_us or "
                     "import_dma_bufs");
    }
  }
  return settings;
}

}  // namespace nnmux::opencl
