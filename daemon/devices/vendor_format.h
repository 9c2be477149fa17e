// The formats of models that only one backend can read.
#pragma once

#include <cstddef>
#include <span>
#include <string_view>

namespace nnmux {

struct VendorFormat {
  // Each of these three gives null if there is none.
  static const VendorFormat* OfContent(std::span<const std::byte> bytes);
  static const VendorFormat* OfExtension(std::string_view lower_case);
  static const VendorFormat* OfBackend(std::string_view name);

  std::string_view name;  // OpaqueModel::format.
  std::string_view backend;
  std::string_view extension;  // Of a named model's file.
};

// Its models can be code. Only an administrator's settings file can stand for one.
inline constexpr VendorFormat kNnstreamerFormat{"nnstreamer", "nnstreamer", ".toml"};

}  // namespace nnmux
