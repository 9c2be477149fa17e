#include "backends/snpe/settings.h"

#include <algorithm>

#include "absl/strings/numbers.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"

namespace nnmux::snpe {
namespace {

// Each name's place is its number in SNPE, which has no runtime 4.
constexpr const char* kProcessors[] = {"cpu", "gpu", "dsp", "gpu_float16", "", "aip"};
constexpr const char* kProfiles[] = {
    "balanced",           "high_performance",           "power_saver",
    "system_settings",    "sustained_high_performance", "burst",
    "low_power_saver",    "high_power_saver",           "low_balanced",
    "extreme_power_saver"};
constexpr const char* kResizables[] = {"none", "batch", "all"};
constexpr const char* kEncodings[] = {"float", "native"};
constexpr const char* kBooleans[] = {"false", "true"};

template <typename T>
absl::Status Choose(std::string_view name, const std::string& text,
                    std::span<const char* const> choices, T& value) {
  const auto found = std::find(choices.begin(), choices.end(), text);
  if (found == choices.end() || text.empty()) {
    std::vector<std::string> names(choices.begin(), choices.end());
    std::erase(names, "");
    return Invalid("setting ", name, " is ", Quoted(text), ", expected one of ",
                   absl::StrJoin(names, ", "));
  }
  value = static_cast<T>(found - choices.begin());
  return absl::OkStatus();
}

absl::Status Set(const std::string& name, const std::string& text, ModelSettings& settings) {
  if (name == "profile") return Choose(name, text, kProfiles, settings.profile);
  if (name == "resizable") return Choose(name, text, kResizables, settings.resizable);
  if (name == "input_encoding") return Choose(name, text, kEncodings, settings.native_inputs);
  if (name == "output_encoding") return Choose(name, text, kEncodings, settings.native_outputs);
  if (name == "init_cache") return Choose(name, text, kBooleans, settings.init_cache);
  if (name == "map_dma_bufs") return Choose(name, text, kBooleans, settings.map_dma_bufs);
  if (name == "timeout_ms") {
    if (absl::SimpleAtoi(text, &settings.timeout_ms)) return absl::OkStatus();
    return Invalid("setting timeout_ms is ", Quoted(text), ", expected a whole number");
  }
  if (name == "inputs" || name == "outputs") {
    (name == "inputs" ? settings.inputs : settings.outputs) =
        absl::StrSplit(text, '\n', absl::SkipEmpty());
    return absl::OkStatus();
  }
  if (name != "runtimes") {
    return Invalid(
        "unknown setting ", Quoted(name),
        ", expected runtimes, profile, resizable, input_encoding, output_encoding, "
        "inputs, outputs, init_cache, map_dma_bufs or timeout_ms, or for the whole backend "
        "library, unsigned_pd or platform_options");
  }
  std::vector<Processor>& order = settings.runtimes;
  order.clear();
  const std::vector<std::string> items =
      absl::StrSplit(text, absl::ByAnyChar(", \n"), absl::SkipEmpty());
  for (const std::string& item : items) {
    Processor processor{};
    NNMUX_RETURN_IF_ERROR(Choose(name, item, kProcessors, processor));
    if (std::find(order.begin(), order.end(), processor) == order.end()) order.push_back(processor);
  }
  return order.empty() ? Invalid("setting runtimes is empty") : absl::OkStatus();
}

}  // namespace

absl::StatusOr<ModelSettings> ModelSettings::With(const TextSettings& given) const {
  ModelSettings settings = *this;
  for (const auto& [name, text] : given) NNMUX_RETURN_IF_ERROR(Set(name, text, settings));
  return settings;
}

absl::StatusOr<Settings> Settings::Parse(TextSettings given) {
  Settings settings;
  if (auto taken = given.extract("library")) settings.library = taken.mapped();
  if (auto taken = given.extract("platform_options")) settings.platform_options = taken.mapped();
  if (auto taken = given.extract("unsigned_pd")) {
    NNMUX_RETURN_IF_ERROR(Choose(taken.key(), taken.mapped(), kBooleans, settings.unsigned_pd));
  }
  NNMUX_ASSIGN_OR_RETURN(settings.models, ModelSettings().With(given));
  return settings;
}

std::string Names(std::span<const Processor> processors) {
  return absl::StrJoin(processors, ", ", [](std::string* text, Processor processor) {
    *text += kProcessors[static_cast<int>(processor)];
  });
}

std::string_view ProfileName(int32_t profile) { return kProfiles[profile]; }

}  // namespace nnmux::snpe
