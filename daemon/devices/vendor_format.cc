#include "daemon/devices/vendor_format.h"

#include <algorithm>

namespace nnmux {
namespace {

constexpr VendorFormat kRknn{"rknn", "rknn", ".rknn"};
constexpr VendorFormat kDlc{"dlc", "snpe", ".dlc"};

// A zip archive's directory is at its end, and a container's has a handful of entries.
constexpr size_t kLongestDirectory = size_t{128} << 10;

const VendorFormat* Find(std::string_view VendorFormat::*field, std::string_view value) {
  for (const VendorFormat* format : {&kRknn, &kDlc, &kNnstreamerFormat}) {
    if (format->*field == value) return format;
  }
  return nullptr;
}

}  // namespace

const VendorFormat* VendorFormat::OfContent(std::span<const std::byte> bytes) {
  const std::string_view text(reinterpret_cast<const char*>(bytes.data()), bytes.size());
  // The second is an encrypted model's.
  if (text.starts_with("RKNN") || text.starts_with("CYPTRKNN")) return &kRknn;
  if (!text.starts_with("PK\3\4")) return nullptr;
  const size_t directory = text.size() - std::min(text.size(), kLongestDirectory);
  return text.find("dlc.metadata", directory) != std::string_view::npos ? &kDlc : nullptr;
}

const VendorFormat* VendorFormat::OfExtension(std::string_view lower_case) {
  return Find(&VendorFormat::extension, lower_case);
}

const VendorFormat* VendorFormat::OfBackend(std::string_view name) {
  return Find(&VendorFormat::backend, name);
}

}  // namespace nnmux
