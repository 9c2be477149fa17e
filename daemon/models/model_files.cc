#include "daemon/models/model_files.h"

#include <filesystem>

#include "backends/worker/encoding.h"
#include "graph/opaque.h"

namespace nnmux {
namespace {

absl::Status AddFile(OpaqueModel& model, std::string name, std::span<const std::byte> bytes) {
  NNMUX_ASSIGN_OR_RETURN(Tensor tensor, Tensor::Allocate(ElementType::kUint8, {std::ssize(bytes)}));
  std::copy(bytes.begin(), bytes.end(), tensor.mutable_data());
  model.files.push_back({std::move(name), std::move(tensor)});
  return absl::OkStatus();
}

absl::StatusOr<Model> ImportOpaque(const VendorFormat& format, std::span<const std::byte> bytes,
                                   const VendorSettings& settings, const ExternalFileReader& read) {
  OpaqueModel model{.format = std::string(format.name), .settings = settings.values};
  if (settings.name.empty())
    NNMUX_RETURN_IF_ERROR(AddFile(model, Cat("model", format.extension), bytes));
  for (const std::string& location : settings.files) {
    NNMUX_ASSIGN_OR_RETURN(const std::span<const std::byte> file, read(location));
    NNMUX_RETURN_IF_ERROR(AddFile(model, std::filesystem::path(location).filename(), file));
  }
  return Model{.format = model.format, .graph = model.ToGraph()};
}

}  // namespace

absl::StatusOr<const VendorFormat*> ModelFiles::Format() const {
  if (!settings.name.empty()) return &kNnstreamerFormat;
  NNMUX_ASSIGN_OR_RETURN(const Mapping bytes, model.Map());
  return VendorFormat::OfContent(bytes.bytes());
}

std::string ModelFiles::SettingsKey() const {
  if (settings == VendorSettings()) return "";
  const std::vector<std::pair<std::string, std::string>> values(settings.values.begin(),
                                                                settings.values.end());
  return Cat(worker::Encode(values), worker::Encode(settings.name), worker::Encode(settings.files));
}

absl::StatusOr<Model> ModelFiles::Import(
    ImportOptions options,
    const std::function<absl::Status(const std::string& location)>& find_more) const {
  std::map<std::string, Mapping> mapped;
  const auto read = [&](const std::string& location) -> absl::StatusOr<std::span<const std::byte>> {
    if (const auto found = mapped.find(location); found != mapped.end()) {
      return found->second.bytes();
    }
    if (!weights.contains(location)) {
      if (!find_more) return Invalid("the weights file ", Quoted(location), " is missing");
      NNMUX_RETURN_IF_ERROR(find_more(location));
    }
    NNMUX_ASSIGN_OR_RETURN(Mapping mapping, weights.at(location).Map());
    return mapped.emplace(location, std::move(mapping)).first->second.bytes();
  };
  NNMUX_ASSIGN_OR_RETURN(const Mapping bytes, model.Map());
  NNMUX_ASSIGN_OR_RETURN(const VendorFormat* const format, Format());
  if (format != nullptr) return ImportOpaque(*format, bytes.bytes(), settings, read);
  return ImportModel(bytes.bytes(), read, options);
}

size_t ModelFiles::size() const {
  size_t bytes = model.size();
  for (const auto& [location, file] : weights) bytes += file.size();
  return bytes;
}

}  // namespace nnmux
