#include "backends/neuron/settings.h"

#include "absl/strings/str_split.h"
#include "backends/vendor/choice.h"

namespace nnmux::neuron {
namespace {

using vendor::Choose;

std::vector<std::string> Words(const std::string& text) {
  return absl::StrSplit(text, absl::ByAnyChar(", "), absl::SkipEmpty());
}

absl::Status Apply(const std::string& name, const std::string& text, Settings& settings) {
  if (name == "preference") {
    return Choose(name, text, {{"low_power", 0}, {"fast", 1}, {"sustained", 2}, {"turbo", 3}},
                  settings.preference);
  }
  if (name == "priority")
    return Choose(name, text, {{"low", 90}, {"medium", 100}, {"high", 110}}, settings.priority);
  if (name == "ask") return Choose(name, text, {{"graph", 0}, {"node", 1}}, settings.asks_per_node);
  if (name == "import_dma_bufs")
    return Choose(name, text, {{"true", 1}, {"false", 0}}, settings.import_dma_bufs);
  if (name == "pool") {
    return Choose(name, text,
                  {{"cached", Settings::kCached},
                   {"uncached", Settings::kUncached},
                   {"private", Settings::kPrivate}},
                  settings.pool);
  }
  if (name == "library") {
    settings.library = text;
  } else if (name == "dma_heap") {
    settings.dma_heap = text;
  } else if (name == "accelerators") {
    settings.accelerators = Words(text);
  } else if (name == "optimization") {
    for (const std::string& word : Words(text)) {
      uint32_t bit = 0;
      NNMUX_RETURN_IF_ERROR(
          Choose(name, word, {{"low_latency", 1}, {"deep_fusion", 2}, {"batch", 4}}, bit));
      settings.optimization |= bit;
    }
  } else if (name == "options") {
    // The first would give fp16 to clients that did not ask, and the second padded rows.
    for (const std::string_view option : {"relax-fp32", "suppress-"}) {
      if (text.find(option) == std::string::npos) continue;
      return Invalid("setting options is ", Quoted(text), ", expected none with --", option);
    }
    settings.options = text;
  } else if (name == "boost") {
    NNMUX_ASSIGN_OR_RETURN(settings.boost, vendor::ParseNumber(name, text, 0, 100));
  } else {
    return Invalid("unknown setting ", Quoted(name),
                   ", expected library, accelerators, preference, priority, optimization, options, "
                   "boost, ask, pool, dma_heap or import_dma_bufs");
  }
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<Settings> Settings::Parse(const std::map<std::string, std::string>& given) {
  Settings settings;
  for (const auto& [name, text] : given) NNMUX_RETURN_IF_ERROR(Apply(name, text, settings));
  if (settings.dma_heap.empty()) {
    settings.dma_heap = settings.pool == kUncached ? "system-uncached" : "system";
  }
  return settings;
}

}  // namespace nnmux::neuron
