// Between RKNN's types and ours.
#pragma once

#include <algorithm>
#include <cstring>
#include <optional>
#include <string>
#include <string_view>

#include "backends/rknn/abi.h"
#include "base/element_type.h"

namespace nnmux::rknn {

// In the order of abi::Type.
inline constexpr ElementType kElementTypes[] = {
    ElementType::kFloat32, ElementType::kFloat16, ElementType::kInt8,  ElementType::kUint8,
    ElementType::kInt16,   ElementType::kUint16,  ElementType::kInt32, ElementType::kUint32,
    ElementType::kInt64,   ElementType::kBool,    ElementType::kInt4,  ElementType::kBfloat16};

// kUndefined for a number that names no type.
inline ElementType FromAbi(abi::Type type) {
  const auto index = static_cast<size_t>(type);
  return index < std::size(kElementTypes) ? kElementTypes[index] : ElementType::kUndefined;
}

inline std::optional<abi::Type> ToAbi(ElementType type) {
  const auto* const found = std::find(std::begin(kElementTypes), std::end(kElementTypes), type);
  if (found == std::end(kElementTypes)) return std::nullopt;
  return static_cast<abi::Type>(found - kElementTypes);
}

// The field need not end in a zero.
template <size_t kBytes>
std::string TextOf(const char (&field)[kBytes]) {
  return {field, strnlen(field, kBytes)};
}

// Cuts what does not fit.
template <size_t kBytes>
void SetText(char (&field)[kBytes], std::string_view text) {
  field[text.copy(field, kBytes - 1)] = '\0';
}

}  // namespace nnmux::rknn
