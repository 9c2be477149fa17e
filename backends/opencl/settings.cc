#include "backends/opencl/settings.h"

#include "absl/strings/numbers.h"

namespace nnmux::opencl {
namespace {

absl::StatusOr<int64_t> ParseNumber(std::string_view name, const std::string& text, int64_t least,
                                    int64_t most) {
  int64_t number = 0;
  if (absl::SimpleAtoi(text, &number) && number >= least && number <= most) return number;
  return Invalid("setting ", name, " is ", Quoted(text), ", expected a number from ", least, " to ",
                 most);
}

}  // namespace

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
