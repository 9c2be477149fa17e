#include "backends/snpe/settings.h"

#include <algorithm>

#include "absl/strings/numbers.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "backends/vendor/choice.h"

namespace nnmux::snpe {
namespace {

using vendor::Choice;
using vendor::Choose;

// The processors and profiles have SNPE's numbers.
constexpr Choice kProcessors[] = {
    {"cpu", 0}, {"gpu", 1}, {"dsp", 2}, {"gpu_float16", 3}, {"aip", 5}};
constexpr Choice kProfiles[] = {
    {"balanced", 0},           {"high_performance", 1},           {"power_saver", 2},
    {"system_settings", 3},    {"sustained_high_performance", 4}, {"burst", 5},
    {"low_power_saver", 6},    {"high_power_saver", 7},           {"low_balanced", 8},
    {"extreme_power_saver", 9}};
constexpr Choice kResizables[] = {{"none", 0}, {"batch", 1}, {"all", 2}};
constexpr Choice kEncodings[] = {{"float", 0}, {"native", 1}};
constexpr Choice kBooleans[] = {{"false", 0}, {"true", 1}};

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
    *text += vendor::WordFor(static_cast<int>(processor), kProcessors);
  });
}

std::string_view ProfileName(int32_t profile) { return vendor::WordFor(profile, kProfiles); }

}  // namespace nnmux::snpe
