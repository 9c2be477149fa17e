#include "client/cli/data/npy.h"

#include <algorithm>
#include <bit>
#include <cstring>
#include <optional>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"

namespace nnmux::cli {
namespace {

static_assert(std::endian::native == std::endian::little);

constexpr std::string_view kMagic = "\x93NUMPY";

// NumPy's type codes, without their byte order mark.
constexpr std::pair<std::string_view, ElementType> kTypeCodes[] = {
    {"f2", ElementType::kFloat16},   {"f4", ElementType::kFloat32},
    {"f8", ElementType::kFloat64},   {"i1", ElementType::kInt8},
    {"i2", ElementType::kInt16},     {"i4", ElementType::kInt32},
    {"i8", ElementType::kInt64},     {"u1", ElementType::kUint8},
    {"u2", ElementType::kUint16},    {"u4", ElementType::kUint32},
    {"u8", ElementType::kUint64},    {"b1", ElementType::kBool},
    {"c8", ElementType::kComplex64}, {"c16", ElementType::kComplex128},
};

struct Header {
  ElementType type = ElementType::kUndefined;
  bool big_endian = false;
  bool fortran_order = false;
  Shape shape;
};

// The header is a Python dict. Returns the text from the start of the value of `key` onwards.
std::string_view ValueOf(std::string_view dict, std::string_view key) {
  size_t at = std::min(dict.find(Cat("'", key, "'")), dict.find(Cat("\"", key, "\"")));
  if (at != std::string_view::npos) at = dict.find_first_not_of(": \t", at + key.size() + 2);
  return at == std::string_view::npos ? "" : dict.substr(at);
}

// What lies between the first character of `text`, one of `opening`, and the next of `closing`.
std::optional<std::string_view> Enclosed(std::string_view text, std::string_view opening,
                                         std::string_view closing) {
  const size_t end = text.find_first_of(closing, 1);
  if (text.find_first_of(opening) != 0 || end == std::string_view::npos) return std::nullopt;
  return text.substr(1, end - 1);
}

absl::StatusOr<Header> ParseHeader(std::string_view dict) {
  Header header;
  if (ValueOf(dict, "descr").starts_with('[')) {
    return Unsupported("it holds a structured array; expected plain numbers");
  }
  const auto descr = Enclosed(ValueOf(dict, "descr"), "'\"", "'\"");
  const auto shape = Enclosed(ValueOf(dict, "shape"), "(", ")");
  const std::string_view order = ValueOf(dict, "fortran_order");
  header.fortran_order = order.starts_with("True");
  if (!descr || !shape || !(header.fortran_order || order.starts_with("False"))) {
    return Invalid("its header is ", Quoted(dict), "; expected descr, fortran_order and shape");
  }

  header.big_endian = descr->starts_with('>');
  const std::string_view code = descr->substr(descr->find_first_of("<>|=") == 0 ? 1 : 0);
  for (const auto& [known, type] : kTypeCodes) {
    if (known == code) header.type = type;
  }
  if (header.type == ElementType::kUndefined) {
    return Unsupported("its dtype is ", Quoted(*descr), "; expected floats, integers or bool");
  }

  for (absl::string_view text : absl::StrSplit(ForAbseil(*shape), ',', absl::SkipWhitespace())) {
    // Python 2 wrote long integers with a suffix.
    if (!absl::SimpleAtoi(absl::StripSuffix(text, "L"), &header.shape.emplace_back())) {
      return Invalid("its shape is ", Quoted(*shape), "; expected integers");
    }
  }
  NNMUX_RETURN_IF_ERROR(CheckShape(header.type, header.shape));
  return header;
}

void SwapByteOrder(Array& array) {
  const bool complex =
      array.type == ElementType::kComplex64 || array.type == ElementType::kComplex128;
  const size_t word = SizeOf(array.type) / (complex ? 2 : 1);
  for (size_t at = 0; at < array.bytes.size(); at += word) {
    std::reverse(&array.bytes[at], &array.bytes[at] + word);
  }
}

// Fills `array` from `data`, in which the first axis varies fastest.
void CopyFromFortranOrder(std::string_view data, Array& array) {
  const size_t size = SizeOf(array.type);
  const Ints strides = RowMajorStrides(array.shape);
  Ints position(array.shape.size(), 0);
  int64_t target = 0;
  for (size_t source = 0; source < data.size(); source += size) {
    std::memcpy(&array.bytes[target * size], &data[source], size);
    for (size_t axis = 0; axis < position.size(); ++axis) {
      target += strides[axis];
      if (++position[axis] < array.shape[axis]) break;
      target -= std::exchange(position[axis], 0) * strides[axis];
    }
  }
}

}  // namespace

bool IsNpy(std::string_view file) { return file.starts_with(kMagic); }

absl::StatusOr<Array> ParseNpy(std::string_view file) {
  constexpr size_t kLengthOffset = kMagic.size() + 2;
  if (!IsNpy(file)) return Invalid("it is not a .npy file");
  if (file.size() < kLengthOffset + sizeof(uint32_t)) return Invalid("it ends inside its header");
  const int version = static_cast<uint8_t>(file[kMagic.size()]);
  if (version < 1 || version > 3) {
    return Unsupported("its .npy version is ", version, "; expected 1, 2 or 3");
  }
  const size_t length_size = version == 1 ? sizeof(uint16_t) : sizeof(uint32_t);
  uint32_t length = 0;
  std::memcpy(&length, &file[kLengthOffset], length_size);
  file.remove_prefix(kLengthOffset + length_size);
  if (length > file.size()) return Invalid("it ends inside its header");

  NNMUX_ASSIGN_OR_RETURN(const Header header, ParseHeader(file.substr(0, length)));
  const std::string_view data = file.substr(length);
  Array array{header.type, header.shape, std::string(data)};
  if (const size_t expected = ByteSize(array.type, array.shape); data.size() != expected) {
    return Invalid("it has ", data.size(), " bytes of data; expected ", expected, " for ",
                   TypeAndShape(array));
  }
  if (header.fortran_order) CopyFromFortranOrder(data, array);
  if (header.big_endian) SwapByteOrder(array);
  return array;
}

absl::StatusOr<std::string> FormatNpy(const Array& array) {
  if (array.type == ElementType::kBfloat16) {
    NNMUX_ASSIGN_OR_RETURN(Array widened, Array::Zeros(ElementType::kFloat32, array.shape));
    for (int64_t i = 0; i < array.size(); ++i) widened.Set(i, array.Get(i));
    return FormatNpy(widened);
  }
  const auto* code = std::find_if(std::begin(kTypeCodes), std::end(kTypeCodes),
                                  [&](const auto& entry) { return entry.second == array.type; });
  if (code == std::end(kTypeCodes)) return Unsupported(".npy has no type for ", Name(array.type));

  std::string dict = Cat("{'descr': '", SizeOf(array.type) == 1 ? "|" : "<", code->first,
                         "', 'fortran_order': False, 'shape': (", absl::StrJoin(array.shape, ", "),
                         array.shape.size() == 1 ? "," : "", "), }");
  // The format pads the header with spaces and a newline, to align the data.
  constexpr size_t kAlignment = 64;
  constexpr size_t kPreamble = kMagic.size() + 4;
  dict.append(kAlignment - 1 - (kPreamble + dict.size()) % kAlignment, ' ').push_back('\n');
  const std::string version_and_length = {1, 0, static_cast<char>(dict.size() & 0xff),
                                          static_cast<char>(dict.size() >> 8)};
  return Cat(kMagic, version_and_length, dict, array.bytes);
}

}  // namespace nnmux::cli
