#pragma once

#include <initializer_list>
#include <span>
#include <string>
#include <string_view>

namespace nnmux {

// The SHA-256, in hexadecimal, of the parts and their lengths.
inline constexpr size_t kDigestLength = 64;
std::string DigestOf(std::initializer_list<std::string_view> parts);

inline std::string_view AsText(std::span<const std::byte> bytes) {
  return {reinterpret_cast<const char*>(bytes.data()), bytes.size()};
}

}  // namespace nnmux
