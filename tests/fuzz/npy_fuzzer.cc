// A .npy file, as `nnmux run` reads it and writes it again.
#include <algorithm>

#include "absl/strings/str_replace.h"
#include "client/cli/data/npy.h"
#include "tests/fuzz/promises.h"
#include "tests/fuzz/target.h"

namespace nnmux::fuzz {
namespace {

std::string FileOf(ElementType type, const Shape& shape) {
  cli::Array array = cli::Array::Zeros(type, shape).value();
  for (size_t at = 0; at < array.bytes.size(); ++at) array.bytes[at] = static_cast<char>(at);
  return cli::FormatNpy(array).value();
}

// Later versions have four bytes for the header's length.
std::string InVersion(char version, std::string file) {
  file[6] = version;
  return file.insert(10, 2, '\0');
}

}  // namespace

std::vector<std::string> Seeds() {
  using enum ElementType;
  std::vector<std::string> seeds = {FileOf(kFloat32, {}), FileOf(kUint8, {2, 0}),
                                    InVersion(2, FileOf(kInt16, {3})),
                                    InVersion(3, FileOf(kBool, {1, 1, 1, 2}))};
  for (const ElementType type : {kFloat16, kFloat64, kInt8, kInt64, kUint32, kComplex64}) {
    const std::string file = FileOf(type, {2, 3, 2});
    seeds.push_back(file);
    seeds.push_back(absl::StrReplaceAll(file, {{"False", "True "}, {"'<", "'>"}}));
  }
  return seeds;
}

bool Try(std::string_view input) {
  const absl::StatusOr<cli::Array> array = cli::ParseNpy(input);
  if (!RequireClear(array.status())) return false;
  Require(CheckShape(array->type, array->shape).ok() &&
              array->bytes.size() == ByteSize(array->type, array->shape),
          "an array has the bytes of its shape");
  std::string stored(input.substr(input.size() - array->bytes.size()));
  std::string read = array->bytes;
  std::ranges::sort(stored);
  std::ranges::sort(read);
  Require(stored == read, "an array's bytes are the file's, in some order");
  const cli::Array again = cli::ParseNpy(cli::FormatNpy(*array).value()).value();
  Require(again.type == array->type && again.shape == array->shape && again.bytes == array->bytes,
          "an array survives being written and read");
  return true;
}

}  // namespace nnmux::fuzz
