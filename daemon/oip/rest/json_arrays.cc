#include "daemon/oip/rest/json_arrays.h"

#include <algorithm>
#include <charconv>
#include <cmath>

#include "absl/strings/charconv.h"
#include "daemon/monitor/json.h"
#include "daemon/oip/classification.h"
#include "daemon/oip/elements.h"
#include "daemon/oip/types.h"

namespace nnmux::oip {
namespace {

// Room for thousands of tensors, and at most about 10 MiB when parsed.
constexpr size_t kLongestOutline = size_t{256} << 10;
constexpr int kDeepest = 32;
constexpr int kTensorDepth = 3;  // The request, its list of inputs, and one of them.
// "-2.2250738585072014e-308,"
constexpr size_t kLongestNumber = 25;

bool IsSpace(char letter) {
  return letter == ' ' || letter == '\n' || letter == '\r' || letter == '\t';
}

// Where the string that opens at `at` closes, or the end.
size_t EndOfString(std::string_view json, size_t at) {
  for (++at; at < json.size() && json[at] != '"'; ++at) at += json[at] == '\\' ? 1 : 0;
  return std::min(at, json.size());
}

template <typename T>
bool ParseWhole(std::string_view text, T& value) {
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value);
  return error == std::errc() && end == text.data() + text.size();
}

template <typename T>
bool Append(T value, std::string& data) {
  data.append(reinterpret_cast<const char*>(&value), sizeof value);
  return true;
}

// A number too large for its type is refused. One too small becomes 0.
template <typename T>
bool ParseFloat(std::string_view text, T& value) {
  if (ParseWhole(text, value)) return true;
  // Unlike the standard's, this says on which side of the range a number lies.
  const auto [end, error] = absl::from_chars(text.data(), text.data() + text.size(), value);
  return error == std::errc::result_out_of_range && end == text.data() + text.size() && value == 0;
}

// By way of a double, a float would be rounded twice, and might not be the one that was written.
bool AppendFloat(std::string_view text, ElementType type, std::string& data) {
  if (double wide = 0; type == ElementType::kFloat64) {
    return ParseFloat(text, wide) && Append(wide, data);
  }
  float value = 0;
  if (!ParseFloat(text, value)) return false;
  if (type == ElementType::kFloat32) return Append(value, data);
  const bool is_half = type == ElementType::kFloat16;
  const uint16_t bits = is_half ? FloatToFloat16(value) : FloatToBfloat16(value);
  const float rounded = is_half ? Float16ToFloat(bits) : Bfloat16ToFloat(bits);
  return std::isinf(rounded) == std::isinf(value) && Append(bits, data);
}

bool AppendElement(std::string_view text, ElementType type, std::string& data) {
  if (type == ElementType::kBool) {
    return (text == "true" || text == "false") && Append(text == "true", data);
  }
  if (IsFloat(type)) return AppendFloat(text, type, data);
  bool fits = false;
  VisitNativeType(type, [&](auto value) { fits = ParseWhole(text, value) && Append(value, data); });
  return fits;
}

template <typename T>
void WriteNumber(T value, std::string& json) {
  if constexpr (std::is_floating_point_v<T>) {
    if (!std::isfinite(value)) {
      json += std::isnan(value) ? "NaN" : value > 0 ? "Infinity" : "-Infinity";
      return;
    }
  }
  char text[kLongestNumber];
  const std::string_view number(text, std::to_chars(text, std::end(text), value).ptr - text);
  json += number;
  // Clients would otherwise take it for an integer, and lose the sign of -0.
  if (std::is_floating_point_v<T> && number.find_first_of(".e") == number.npos) json += ".0";
}

absl::Status CheckHasJson(ElementType type) {
  if (type == ElementType::kBool || IsPlainNumber(type)) return absl::OkStatus();
  return Unsupported(DatatypeOf(type), " has no form in JSON; use binary data");
}

}  // namespace

absl::StatusOr<JsonOutline> JsonOutline::Of(std::string_view json) {
  JsonOutline outline;
  size_t kept = 0;  // What comes before it has been dealt with.
  const auto keep_until = [&](size_t end) {
    outline.text += json.substr(kept, std::min(end - kept, kLongestOutline + 1));
    if (outline.text.size() <= kLongestOutline) return absl::OkStatus();
    return OverLimit("the JSON has more than ", kLongestOutline, " bytes beside its tensors' data");
  };
  int depth = 0;
  size_t opened = 0;  // The last bracket or brace at a tensor's depth.
  for (size_t at = 0; at < json.size(); ++at) {
    const char letter = json[at];
    if (letter == '"') {
      at = EndOfString(json, at);
    } else if (letter == '[' || letter == '{') {
      if (depth == kTensorDepth) opened = at;
      if (++depth > kDeepest) return OverLimit("the JSON is more than ", kDeepest, " levels deep");
    } else if (letter == ']' || letter == '}') {
      if (--depth < 0) break;  // The library will say so.
      if (depth != kTensorDepth || json[opened] != '[') continue;
      NNMUX_RETURN_IF_ERROR(keep_until(opened));
      outline.text += Cat("[", outline.arrays.size(), std::string_view(&letter, 1));
      kept = at + 1;
      outline.arrays.push_back(json.substr(opened, kept - opened));
    }
  }
  if (depth > 0) return Invalid("the JSON ends in the middle of an array or an object");
  NNMUX_RETURN_IF_ERROR(keep_until(json.size()));
  return outline;
}

size_t MostElementsIn(std::string_view array) { return std::ranges::count(array, ',') + 1; }

absl::StatusOr<std::string> ReadJsonArray(std::string_view array, ElementType type) {
  NNMUX_RETURN_IF_ERROR(CheckHasJson(type));
  std::string data;
  data.reserve(MostElementsIn(array) * SizeOf(type));
  enum { kOpening, kComma, kValue } after = kComma;
  for (size_t at = 0; at < array.size();) {
    const size_t start = at;
    const char letter = array[at++];
    if (IsSpace(letter)) continue;
    bool is_in_place = after != kValue;
    if (letter == '[') {
      after = kOpening;
    } else if (letter == ']') {
      is_in_place = std::exchange(after, kValue) != kComma;
    } else if (letter == ',') {
      is_in_place = std::exchange(after, kComma) == kValue;
    } else if (is_in_place) {
      while (at < array.size() && array[at] != ',' && array[at] != ']' && !IsSpace(array[at])) ++at;
      const std::string_view text = array.substr(start, at - start);
      if (!AppendElement(text, type, data)) {
        return Invalid("element ", data.size() / SizeOf(type), " is ", Quoted(text.substr(0, 40)),
                       ", expected a value that ", DatatypeOf(type), " can hold");
      }
      after = kValue;
    }
    if (!is_in_place) {
      return Invalid(Quoted(array.substr(start, 1)), " is out of place after ",
                     data.size() / SizeOf(type), " elements");
    }
  }
  return data;
}

size_t LongestJsonArray(ElementType type, std::string_view data) {
  // An escaped byte takes six, as does "false,". No type's numbers take more for each byte.
  return 2 +
         data.size() * (type == ElementType::kFloat16 || type == ElementType::kBfloat16 ? 9 : 6);
}

absl::Status WriteJsonArray(ElementType type, std::string_view data, std::string& json) {
  json += '[';
  if (type == ElementType::kString) {
    while (!data.empty()) json.append(Dump(Json(TakeString(data)))).push_back(',');
  } else {
    NNMUX_RETURN_IF_ERROR(CheckHasJson(type));
    const size_t count = data.size() / SizeOf(type);
    for (size_t index = 0; index < count; ++index) {
      if (type == ElementType::kBool) {
        json += data[index] != 0 ? "true" : "false";
      } else {
        VisitElement(type, data, index, [&](auto value) { WriteNumber(value, json); });
      }
      json += ',';
    }
  }
  if (json.back() == ',') json.pop_back();
  json += ']';
  return absl::OkStatus();
}

}  // namespace nnmux::oip
