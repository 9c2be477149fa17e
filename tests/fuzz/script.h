// Inputs that are a row of plain structs, for targets that act a part.
#pragma once

#include <cstring>
#include <optional>
#include <string>
#include <string_view>
#include <type_traits>

namespace nnmux::fuzz {

// Any bytes must be a value of it, so it has no bool.
template <typename T>
concept Plain = std::has_unique_object_representations_v<T>;

template <Plain... Parts>
std::string Script(const Parts&... parts) {
  std::string bytes;
  (bytes.append(reinterpret_cast<const char*>(&parts), sizeof parts), ...);
  return bytes;
}

// From the front of `input`. Nothing if too little is left.
template <Plain T>
std::optional<T> Take(std::string_view& input) {
  if (input.size() < sizeof(T)) return std::nullopt;
  T value;
  std::memcpy(&value, input.data(), sizeof value);
  input.remove_prefix(sizeof value);
  return value;
}

}  // namespace nnmux::fuzz
