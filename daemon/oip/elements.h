// Single elements of tensors that lie in strings, at any alignment.
#pragma once

#include <cstring>
#include <string_view>

#include "base/element_type.h"

namespace nnmux::oip {

template <typename T>
T ElementAt(std::string_view data, size_t index) {
  T value;
  std::memcpy(&value, data.data() + index * sizeof value, sizeof value);
  return value;
}

// Calls `visit` with the element, which is a float for the 16-bit floats and a uint8_t for a bool.
// `type` must be one that IsPlainNumber().
template <typename Visitor>
void VisitElement(ElementType type, std::string_view data, size_t index, Visitor&& visit) {
  if (type == ElementType::kFloat16) return visit(Float16ToFloat(ElementAt<uint16_t>(data, index)));
  if (type == ElementType::kBfloat16) {
    return visit(Bfloat16ToFloat(ElementAt<uint16_t>(data, index)));
  }
  VisitNativeType(type, [&]<typename T>(T) { visit(ElementAt<T>(data, index)); });
}

inline bool IsPlainNumber(ElementType type) { return IsFloat(type) || IsInteger(type); }

}  // namespace nnmux::oip
