#include "daemon/models/protocol_settings.h"

#include "base/labels.h"
#include "daemon/config/toml_table.h"
#include "shm/sealed_file.h"

namespace nnmux {
namespace {

// ImageNet's 21,841 classes take a tenth of this.
constexpr size_t kLargestLabelsFile = size_t{4} << 20;
// An abandoned sequence must end some time.
constexpr std::chrono::hours kLongestSequenceTimeout(24);

// Clients are sent its lines, so like a model's weights, it must lie in the model's folder.
bool ReadLabels(const std::string& settings_path, const std::string& location,
                std::vector<std::string>& labels) {
  std::error_code error;
  const auto folder = std::filesystem::path(settings_path).parent_path();
  if (std::filesystem::file_size(folder / location, error) > kLargestLabelsFile) return false;
  const absl::StatusOr<SealedFile> file = SealedFile::CopyExternalFile(settings_path, location);
  if (!file.ok() || file->size() > kLargestLabelsFile) return false;
  const absl::StatusOr<Mapping> mapping = file->Map();
  if (!mapping.ok()) return false;
  auto lines = ParseLabels({reinterpret_cast<const char*>(mapping->bytes().data()), file->size()});
  if (!lines.ok()) return false;
  labels = *std::move(lines);
  return true;
}

}  // namespace

ProtocolSettings ProtocolSettings::Read(const TomlTable& file, const std::filesystem::path& path,
                                        std::set<std::filesystem::path>& files_read) {
  ProtocolSettings settings;
  const auto read_labels = [&](const TomlTable& table, const std::string& key,
                               const std::string& output) {
    table.Text(key, "a UTF-8 file of at most 4 MiB in this folder",
               [&](const std::string& location) {
                 files_read.insert(path.parent_path() / location);
                 return ReadLabels(path, location, settings.labels[output]);
               });
  };
  if (file.IsText("labels")) {
    read_labels(file, "labels", "");
  } else {
    const TomlTable table = file.Table("labels");
    for (const std::string& output : table.Keys()) read_labels(table, output, output);
  }

  const TomlTable sequence = file.Table("sequence");
  if (auto& timeout = settings.sequence_timeout;
      sequence.Duration("idle_timeout", timeout) &&
      (timeout.count() == 0 || timeout > kLongestSequenceTimeout)) {
    sequence.Refuse("idle_timeout", "a time above 0, up to 24 hours");
  }
  const TomlTable pairs = sequence.Table("feedback");
  for (const std::string& input : pairs.Keys()) {
    Feedback& feedback = settings.feedback.emplace_back(Feedback{.input = input});
    if (pairs.IsText(input)) {
      pairs.String(input, feedback.output);
      continue;
    }
    const TomlTable pair = pairs.Table(input);
    if (!pair.String("output", feedback.output)) pairs.Refuse(input, "an output's name");
    pair.Integers("shape", feedback.shape, 0, kMaxTensorBytes);
  }
  return settings;
}

std::span<const std::string> ProtocolSettings::LabelsOf(const std::string& output) const {
  auto found = labels.find(output);
  if (found == labels.end()) found = labels.find("");
  return found == labels.end() ? std::span<const std::string>() : found->second;
}

}  // namespace nnmux
