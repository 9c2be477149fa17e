#include "backends/nnstreamer/settings.h"

#include <algorithm>

#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"

namespace nnmux::nnstreamer {
namespace {

// From a TOML list, or from one text with commas as in a pipeline.
template <typename T>
absl::Status ParseList(const std::string& text, absl::StatusOr<T> (*parse)(const std::string&),
                       std::vector<T>& list) {
  list.clear();
  if (text.empty()) return absl::OkStatus();
  for (const absl::string_view item : absl::StrSplit(text, absl::ByAnyChar(",\n"))) {
    if (list.size() == NNS_MAX_TENSORS) return OverLimit("it has more than 256 items");
    NNMUX_ASSIGN_OR_RETURN(T value, parse(std::string(absl::StripAsciiWhitespace(item))));
    list.push_back(std::move(value));
  }
  return absl::OkStatus();
}

absl::StatusOr<std::string> ParseText(const std::string& text) { return text; }

absl::StatusOr<Extents> ParseExtents(const std::string& text) {
  Extents extents;
  for (absl::string_view item : absl::StrSplit(text, ':')) {
    const bool is_free = absl::ConsumePrefix(&item, "?");
    uint32_t extent = 1;
    if (!(is_free && item.empty()) && !(absl::SimpleAtoi(item, &extent) && extent > 0)) {
      return Invalid(Quoted(text), " is not extents such as '3:224:224:1' or '3:?:?:1'");
    }
    extents.sample.insert(extents.sample.begin(), extent);
    extents.is_free.insert(extents.is_free.begin(), is_free);
  }
  NNMUX_RETURN_IF_ERROR(CheckShape(ElementType::kUint8, extents.sample));
  return extents;
}

absl::StatusOr<ElementType> ParseType(const std::string& text) {
  const uint32_t type = TypeNamed(text);
  if (type != NNS_NO_TYPE) return FromNnsType(type);
  return Invalid(Quoted(text), " is not int8 to int64, uint8 to uint64, or float16 to float64");
}

absl::StatusOr<uint32_t> ParseLayout(const std::string& text) {
  if (const std::optional<uint32_t> layout = PositionIn(kLayoutNames, text)) return *layout;
  return Invalid(Quoted(text), " is not ANY, NHWC, NCHW or NONE");
}

absl::Status UnknownKey() {
  return Invalid(
      "there is no such key; expected files, framework, model, custom, accelerator, copy-inputs, "
      "invoke-dynamic, shared-tensor-filter-key, suspend, or input or output, alone or followed by "
      "type, name, layout or format");
}

absl::Status SetSide(SideSettings& side, absl::string_view what, const std::string& value) {
  if (what.empty()) return ParseList(value, ParseExtents, side.extents);
  if (what == "type") return ParseList(value, ParseType, side.types);
  if (what == "name") return ParseList(value, ParseText, side.names);
  if (what == "layout") return ParseList(value, ParseLayout, side.layouts);
  if (what != "format") return UnknownKey();
  const std::optional<uint32_t> format = PositionIn(kFormatNames, value);
  if (!format) return Invalid(Quoted(value), " is not static, flexible or sparse");
  side.format = *format;
  return absl::OkStatus();
}

absl::Status SetKey(Settings& settings, absl::string_view key, const std::string& value) {
  if (absl::ConsumePrefix(&key, "input")) return SetSide(settings.inputs, key, value);
  if (absl::ConsumePrefix(&key, "output")) return SetSide(settings.outputs, key, value);
  if (key == "model") return ParseList(value, ParseText, settings.models);
  if (key == "framework") {
    if (value.find('/') != std::string::npos) return Invalid(Quoted(value), " is not a name");
    settings.framework = value;
  } else if (key == "custom") {
    settings.custom = value;
  } else if (key == "accelerator") {
    // NNStreamer would take a bare "npu" for "false".
    if (!absl::StartsWithIgnoreCase(value, "true") && !absl::StartsWithIgnoreCase(value, "false")) {
      return Invalid(Quoted(value), " must begin with true or false, as in 'true:npu,cpu'");
    }
    settings.accelerator = value;
  } else if (key == "shared-tensor-filter-key") {
    settings.shared_key = value;
  } else if (key == "invoke-dynamic" || key == "copy-inputs") {
    bool& flag = key == "copy-inputs" ? settings.copies_inputs : settings.invoke_dynamic;
    if (!absl::SimpleAtob(value, &flag)) return Invalid(Quoted(value), " is not true or false");
  } else if (key == "suspend") {
    if (!absl::SimpleAtoi(value, &settings.suspend_ms)) {
      return Invalid(Quoted(value), " is not a number of milliseconds");
    }
  } else {
    return UnknownKey();
  }
  return absl::OkStatus();
}

}  // namespace

size_t SideSettings::count() const {
  return std::max({extents.size(), types.size(), names.size(), layouts.size()});
}

bool SideSettings::has_free_extents() const {
  return std::ranges::any_of(
      extents, [](const Extents& tensor) { return std::ranges::count(tensor.is_free, true) > 0; });
}

bool SideSettings::Allows(size_t index, const TensorSpec& tensor) const {
  if (index < types.size() && types[index] != tensor.type) return false;
  if (index >= extents.size()) return true;
  const Extents& allowed = extents[index];
  uint32_t given[NNS_MAX_RANK];
  uint32_t expected[NNS_MAX_RANK];
  WriteExtents(tensor.shape, given);
  WriteExtents(allowed.sample, expected);
  for (size_t inner = 0; inner < allowed.is_free.size(); ++inner) {
    if (allowed.is_free.rbegin()[inner]) expected[inner] = std::max(given[inner], 1U);
  }
  return AreSameExtents(given, expected);
}

absl::Status Settings::Set(const std::string& key, const std::string& value) {
  return WithContext(SetKey(*this, key, value), Quoted(key));
}

absl::StatusOr<Settings> Settings::Of(const OpaqueModel& model) {
  Settings settings;
  for (const OpaqueModel::File& file : model.files) settings.models.push_back(file.name);
  for (const auto& [key, value] : model.settings) NNMUX_RETURN_IF_ERROR(settings.Set(key, value));
  if (settings.framework.empty()) {
    if (settings.models.size() != 1 || !settings.models[0].ends_with(".so")) {
      return Invalid("'framework' must name a sub-plugin, unless the model is one .so file");
    }
    settings.framework = "custom";
  }
  // Some write to their inputs, NNStreamer's own examples among them, and a pipeline lets them.
  if (settings.framework == "custom" && !model.settings.contains("copy-inputs")) {
    settings.copies_inputs = true;
  }
  // One sharer's new shapes would become the others' too, unknown to them.
  if (!settings.shared_key.empty() &&
      (settings.inputs.has_free_extents() || settings.inputs.format != NNS_STATIC)) {
    return Unsupported("a model with 'shared-tensor-filter-key' must have inputs of fixed shapes");
  }
  return settings;
}

}  // namespace nnmux::nnstreamer
