#include "daemon/models/model_files.h"

namespace nnmux {

absl::StatusOr<Model> ModelFiles::Import(
    ImportMode mode,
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
  return ImportModel(bytes.bytes(), read, mode);
}

size_t ModelFiles::size() const {
  size_t bytes = model.size();
  for (const auto& [location, file] : weights) bytes += file.size();
  return bytes;
}

}  // namespace nnmux
