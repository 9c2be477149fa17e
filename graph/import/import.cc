#include "graph/import/import.h"

#include <new>
#include <string_view>

#include "absl/strings/ascii.h"
#include "absl/strings/strip.h"
#include "graph/growth.h"
#include "graph/import/onnx_model.h"
#include "graph/import/tflite_model.h"

namespace nnmux {
namespace {

// Recognises what people commonly hold in place of a model.
absl::Status CheckForLookalikes(std::string_view bytes) {
  if (bytes.empty()) return Invalid("the model is empty");
  if (bytes.starts_with("version https://git-lfs")) {
    return Invalid("this is a Git LFS pointer, not a model; fetch the model with 'git lfs pull'");
  }
  // Pages may begin with a byte-order mark, and with many blank lines.
  const auto text = absl::StripLeadingAsciiWhitespace(
      absl::StripPrefix(ForAbseil(bytes.substr(0, 4096)), "\xef\xbb\xbf"));
  const std::string start = absl::AsciiStrToLower(text.substr(0, /*enough for a tag*/ 16));
  if (start.starts_with("<!doctype html") || start.starts_with("<html")) {
    return Invalid("this is an HTML page, not a model; download the raw file");
  }
  if (bytes.starts_with("PK\3\4")) {
    return Invalid(
        "this is a zip archive, such as a PyTorch or Keras file; expected ONNX or TFLite");
  }
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<Model> ImportModel(std::span<const std::byte> bytes,
                                  const ExternalFileReader& read_external_file,
                                  ImportOptions options) {
  const std::string_view text(reinterpret_cast<const char*>(bytes.data()), bytes.size());
  NNMUX_RETURN_IF_ERROR(CheckForLookalikes(text));
  // Lowerings may copy a weight for each of its users.
  const GrowthLimit limit(GrowthLimit::kBase);
  GrowthLimit::AllowFor(bytes.size());
  const ExternalFileReader read_and_allow = [&](const std::string& name) {
    absl::StatusOr<std::span<const std::byte>> file = read_external_file(name);
    if (file.ok()) GrowthLimit::AllowFor(file->size());
    return file;
  };
  try {
    if (!IsTflite(bytes))
      return ImportOnnx(bytes, read_external_file ? read_and_allow : nullptr, options);
    if (options.mode == ImportMode::kWhole) return absl::NotFoundError("it holds no ONNX model");
    return ImportTflite(bytes, options.plugins);
  } catch (const std::bad_alloc&) {
    return OverLimit("reading the model needs too much memory");
  }
}

}  // namespace nnmux
