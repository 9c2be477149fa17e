#include "daemon/models/stand_in.h"

#include <algorithm>

#include "daemon/models/model_files.h"

namespace nnmux {
namespace {

using Dimensions = std::vector<Dimension>;

bool MayBeEqual(const Dimensions& one, const Dimensions& other) {
  return std::ranges::equal(one, other, [](const Dimension& a, const Dimension& b) {
    return a.extent == b.extent || a.extent == Dimension::kDynamic ||
           b.extent == Dimension::kDynamic;
  });
}

Dimensions WithChannelsLast(Dimensions dimensions) {
  std::rotate(dimensions.begin() + 1, dimensions.begin() + 2, dimensions.end());
  return dimensions;
}

// Another type is the administrator's choice, and changes a tensor's size, which is checked.
bool HasMovedChannels(const Port& one, const Port& other) {
  if (one.type != other.type || !one.dimensions || !other.dimensions) return false;
  const Dimensions& a = *one.dimensions;
  const Dimensions& b = *other.dimensions;
  return a.size() >= 3 && a.size() == b.size() && !MayBeEqual(a, b) &&
         (MayBeEqual(WithChannelsLast(a), b) || MayBeEqual(a, WithChannelsLast(b)));
}

absl::Status Compare(std::string_view side, std::span<const Port> ports,
                     std::span<const Port> expected, const std::string& label) {
  for (size_t index = 0; index < ports.size(); ++index) {
    const Port& port = ports[index];
    const auto position =
        static_cast<size_t>(std::ranges::find(expected, port.name, &Port::name) - expected.begin());
    if (position < expected.size() && position != index) {
      return Unsupported(Quoted(port.name), " is its ", side, " ", index, ", but ", side, " ",
                         position, " of ", Quoted(label),
                         "; give them the same order, or the two files different names");
    }
    if (index < expected.size() && HasMovedChannels(port, expected[index])) {
      return Unsupported("its ", side, " ", Quoted(port.name),
                         " has its channels on another axis than in ", Quoted(label),
                         "; give them the same layout, or the two files different names");
    }
  }
  return absl::OkStatus();
}

absl::StatusOr<Model> Import(const ModelFile& portable) {
  NNMUX_ASSIGN_OR_RETURN(SealedFile sealed, SealedFile::CopyFile(portable.path));
  ModelFiles files{.model = std::move(sealed)};
  const auto find_weights = [&](const std::string& location) -> absl::Status {
    NNMUX_ASSIGN_OR_RETURN(SealedFile weights,
                           SealedFile::CopyExternalFile(portable.path, location));
    files.weights.emplace(location, std::move(weights));
    return absl::OkStatus();
  };
  return files.Import(ImportMode::kNodesGuessingTypes, find_weights);
}

}  // namespace

absl::Status CheckStandIn(const ModelInterface& loaded, const ModelFile& file,
                          std::span<const ModelFile> files) {
  const auto portable = std::ranges::find_if(files, [&](const ModelFile& other) {
    return other.format == nullptr && other.version == file.version;
  });
  if (file.format == nullptr || portable == files.end()) return absl::OkStatus();
  // A file that cannot be imported could not serve in its place either.
  const absl::StatusOr<Model> model = Import(*portable);
  if (!model.ok()) return absl::OkStatus();
  absl::Status status = Compare("input", loaded.inputs, model->inputs, portable->label);
  status.Update(Compare("output", loaded.outputs, model->outputs, portable->label));
  return WithContext(status, file.label);
}

}  // namespace nnmux
