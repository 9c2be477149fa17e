#include "backends/ops/udo/settings.h"

#include <toml++/toml.h>

#include <filesystem>

#include "absl/strings/numbers.h"

namespace nnmux::ops::udo {
namespace {

absl::Status Wrong(std::string_view key, const toml::node& node, std::string_view expected) {
  return Invalid("line ", node.source().begin.line, ": ", Quoted(key), " is wrong; expected ",
                 expected);
}

std::string Text(const toml::node& node) { return node.value_or(std::string()); }

std::optional<int64_t> Integer(const toml::node& node, int64_t least, int64_t most) {
  const std::optional<int64_t> number = node.value_exact<int64_t>();
  return number >= least && number <= most ? number : std::nullopt;
}

std::optional<Attribute::Data> ReadValue(const toml::node& node) {
  if (node.is_string()) return Text(node);
  if (node.is_floating_point()) return static_cast<float>(node.value_or(0.0));
  if (node.is_integer() || node.is_boolean()) return node.value_or(int64_t{0});
  if (!node.is_array()) return std::nullopt;
  Ints integers;
  std::vector<float> floats;
  for (const toml::node& item : *node.as_array()) {
    if (!item.is_number()) return std::nullopt;
    floats.push_back(static_cast<float>(item.value_or(0.0)));
    if (item.is_integer()) integers.push_back(item.value_or(int64_t{0}));
  }
  if (integers.size() == floats.size()) return integers;
  return floats;
}

std::optional<DeclaredParameter> ReadParameter(const toml::node& node) {
  if (!node.is_table()) return std::nullopt;
  DeclaredParameter parameter;
  for (const auto& [key, value] : *node.as_table()) {
    if (key == "name") {
      parameter.name = Text(value);
    } else if (key == "type" && FindType(Text(value)) != nullptr) {
      parameter.type = FindType(Text(value));
    } else if (key == "input" && Integer(value, 0, INT32_MAX)) {
      parameter.input = Integer(value, 0, INT32_MAX);
    } else if (key == "default" && ReadValue(value)) {
      parameter.fallback = ReadValue(value);
    } else {
      return std::nullopt;
    }
  }
  if (parameter.name.empty()) return std::nullopt;
  return parameter;
}

std::optional<RangeSetting> ReadRange(const toml::node& node) {
  const std::string text = Text(node);
  if (text == "auto") return RangeSetting{};
  size_t input = 0;
  if (text.starts_with("input") && absl::SimpleAtoi(text.substr(5), &input)) {
    return RangeSetting{.like_input = input};
  }
  const toml::array* const ends = node.as_array();
  if (ends == nullptr || ends->size() != 2) return std::nullopt;
  const auto end = [&](size_t index) { return (*ends)[index].value<float>().value_or(NAN); };
  const Range range{end(0), end(1)};
  if (!IsValid(range)) return std::nullopt;
  return RangeSetting{.fixed = range};
}

template <typename T>
bool ReadList(const toml::node& node, std::optional<T> (&read)(const toml::node&),
              std::vector<T>& items) {
  items.clear();
  if (!node.is_array()) return false;
  for (const toml::node& each : *node.as_array()) {
    std::optional<T> item = read(each);
    if (!item) return false;
    items.push_back(*std::move(item));
  }
  return true;
}

absl::Status ReadKey(std::string_view key, const toml::node& value, OperatorSettings& settings) {
  const auto expect = [&](bool holds, std::string_view expected) {
    return holds ? absl::OkStatus() : Wrong(key, value, expected);
  };
  const std::string text = Text(value);
  if (key == "core") {
    settings.cores = 0;
    for (const SnpeUdo_CoreType_t core :
         {SNPE_UDO_CORETYPE_CPU, SNPE_UDO_CORETYPE_GPU, SNPE_UDO_CORETYPE_DSP}) {
      if (text == CoreName(core)) settings.cores = core;
    }
    return expect(settings.cores != 0, "'cpu', 'gpu' or 'dsp'");
  }
  if (key == "layout") {
    using enum OperatorSettings::Layout;
    settings.layout = text == "auto" ? kAuto : text == "unchanged" ? kUnchanged : kTransposed;
    return expect(settings.layout != kTransposed || text == "transposed",
                  "'auto', 'transposed' or 'unchanged'");
  }
  if (key == "gpu_type") {
    settings.gpu_type = FindType(text);
    return expect(text == "float16" || text == "float32", "'float16' or 'float32'");
  }
  if (key == "integers") {
    settings.integers = value.value_or(false);
    return expect(value.is_boolean(), "true or false");
  }
  if (key == "parameters") {
    return expect(ReadList(value, ReadParameter, settings.parameters),
                  "a list of tables, each with a name and perhaps a type (such as 'uint8'), an "
                  "input or a default");
  }
  if (key == "input_ranges") {
    std::vector<RangeSetting>& ranges = settings.input_ranges;
    return expect(ReadList(value, ReadRange, ranges) &&
                      std::none_of(ranges.begin(), ranges.end(),
                                   [](const RangeSetting& it) { return it.like_input; }),
                  "a list whose items are [least, most] or 'auto'");
  }
  if (key == "output_ranges") {
    return expect(ReadList(value, ReadRange, settings.output_ranges),
                  "a list whose items are [least, most], 'input0' and the like, or 'auto'");
  }
  if (key == "function_package") {
    settings.function_package = text;
    return expect(!text.empty(), "the name of a symbol");
  }
  if (key == "vtcm_bytes") {
    const std::optional<int64_t> bytes = Integer(value, 0, 16 << 20);
    settings.vtcm_bytes = bytes.value_or(0);
    return expect(bytes.has_value(), "a number from 0 to 16777216");
  }
  if (key == "threads") {
    settings.threads = Integer(value, 1, 4).value_or(0);
    return expect(settings.threads > 0, "a number from 1 to 4");
  }
  return Wrong(key, value,
               "one of the keys core, layout, gpu_type, integers, parameters, input_ranges, "
               "output_ranges, function_package, vtcm_bytes and threads");
}

absl::StatusOr<Settings> Read(const toml::node* udo) {
  Settings settings;
  if (udo == nullptr) return settings;
  if (!udo->is_table()) return Wrong("udo", *udo, "a table");
  for (const auto& [key, value] : *udo->as_table()) {
    if (key == "api_1_4_is_like_1_3") {
      if (!value.is_boolean()) return Wrong(key.str(), value, "true or false");
      settings.api_1_4_is_like_1_3 = value.value_or(false);
    } else if (!value.is_table()) {
      NNMUX_RETURN_IF_ERROR(ReadKey(key.str(), value, settings.common));
    }
  }
  for (const auto& [type, table] : *udo->as_table()) {
    if (!table.is_table()) continue;
    OperatorSettings& own = settings.operators[std::string(type.str())] = settings.common;
    for (const auto& [key, value] : *table.as_table()) {
      NNMUX_RETURN_IF_ERROR(ReadKey(key.str(), value, own));
    }
  }
  return settings;
}

}  // namespace

absl::StatusOr<Settings> Settings::Load(const PackageFolder& package) {
  const std::string name = package.name + ".toml";
  const std::string path = Cat(package.folder, "/", name);
  if (std::error_code error; !std::filesystem::exists(path, error)) return Settings{};
  try {
    absl::StatusOr<Settings> settings = Read(toml::parse_file(path).get("udo"));
    if (!settings.ok()) return WithContext(settings.status(), name);
    return settings;
  } catch (const toml::parse_error& error) {
    return Invalid(name, ": line ", error.source().begin.line, ": ", error.description());
  }
}

const OperatorSettings& Settings::For(const std::string& type) const {
  const auto own = operators.find(type);
  return own == operators.end() ? common : own->second;
}

}  // namespace nnmux::ops::udo
