#include "backends/neuron/settings.h"

#include "absl/strings/numbers.h"
#include "absl/strings/str_split.h"

namespace nnmux::neuron {
namespace {

using Choices = std::initializer_list<std::pair<std::string_view, int>>;

absl::StatusOr<int> Choose(std::string_view name, const std::string& text, Choices choices) {
  std::string names;
  for (const auto& [choice, number] : choices) {
    if (choice == text) return number;
    names += Cat(names.empty() ? "" : ", ", choice);
  }
  return Invalid("setting ", name, " is ", Quoted(text), ", expected one of ", names);
}

std::vector<std::string> Words(const std::string& text) {
  return absl::StrSplit(text, absl::ByAnyChar(", "), absl::SkipEmpty());
}

absl::Status Apply(const std::string& name, const std::string& text, Settings& settings) {
  const auto choose = [&]<typename T>(T& field, Choices choices) -> absl::Status {
    NNMUX_ASSIGN_OR_RETURN(const int number, Choose(name, text, choices));
    field = static_cast<T>(number);
    return absl::OkStatus();
  };
  if (name == "preference") {
    return choose(settings.preference,
                  {{"low_power", 0}, {"fast", 1}, {"sustained", 2}, {"turbo", 3}});
  }
  if (name == "priority")
    return choose(settings.priority, {{"low", 90}, {"medium", 100}, {"high", 110}});
  if (name == "ask") return choose(settings.asks_per_node, {{"graph", 0}, {"node", 1}});
  if (name == "import_dma_bufs")
    return choose(settings.import_dma_bufs, {{"true", 1}, {"false", 0}});
  if (name == "pool") {
    return choose(settings.pool, {{"cached", Settings::kCached},
                                  {"uncached", Settings::kUncached},
                                  {"private", Settings::kPrivate}});
  }
  if (name == "library") {
    settings.library = text;
  } else if (name == "dma_heap") {
    settings.dma_heap = text;
  } else if (name == "accelerators") {
    settings.accelerators = Words(text);
  } else if (name == "optimization") {
    for (const std::string& word : Words(text)) {
      NNMUX_ASSIGN_OR_RETURN(
          const int bit,
          Choose(name, word, {{"low_latency", 1}, {"deep_fusion", 2}, {"batch", 4}}));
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
    if (!absl::SimpleAtoi(text, &settings.boost) || settings.boost < 0 || settings.boost > 100) {
      return Invalid("setting boost is ", Quoted(text), ", expected a number from 0 to 100");
    }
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
