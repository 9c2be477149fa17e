// A tensor's elements as JSON. They bypass the JSON library, which would take 16 bytes and more for
// each, round 64-bit integers that do not fit, and refuse the NaN and Infinity that clients send.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "base/element_type.h"
#include "base/status.h"

namespace nnmux::oip {

// A JSON text whose long arrays have been taken out.
struct JsonOutline {
  // Each array that lies three levels deep, as a tensor's "shape" and "data" do, becomes "[N]",
  // where N is its index in `arrays`. What is left is small and shallow enough for the library.
  static absl::StatusOr<JsonOutline> Of(std::string_view json);

  std::string text;
  std::vector<std::string_view> arrays;  // Only their brackets have been checked.
};

// No fewer than the elements in an array, flat or nested.
size_t MostElementsIn(std::string_view array);
// The elements of an array, flat or nested, as a tensor holds them.
absl::StatusOr<std::string> ReadJsonArray(std::string_view array, ElementType type);

// The most that WriteJsonArray() adds for a tensor's data.
size_t LongestJsonArray(ElementType type, std::string_view data);
// Appends a flat array.
absl::Status WriteJsonArray(ElementType type, std::string_view data, std::string& json);

}  // namespace nnmux::oip
