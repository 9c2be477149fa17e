#include "backends/nnstreamer/headers.h"

#include <algorithm>
#include <cstring>

namespace nnmux::nnstreamer {
namespace {

using Position = uint32_t;

// By its bits, so that -0.0 is kept.
bool IsStored(const std::byte* element, size_t size) {
  return std::any_of(element, element + size, [](std::byte byte) { return byte != std::byte{0}; });
}

}  // namespace

absl::StatusOr<HeadedTensor> HeadedTensor::Parse(std::span<const std::byte> bytes) {
  if (bytes.size() < NNS_HEADER_BYTES) {
    return Invalid("it has ", bytes.size(), " bytes, but a flexible tensor's header takes 128");
  }
  nns_header header;
  std::memcpy(&header, bytes.data(), sizeof header);
  if (header.magic != NNS_HEADER_MAGIC) {
    return Invalid("its header begins with 0x", absl::Hex(header.magic), ", not 0xfeedcced");
  }
  NNMUX_ASSIGN_OR_RETURN(TensorSpec spec, ToSpec(header.type, header.extents));
  if (!IsValid(header)) {
    return Invalid("its header has version 0x", absl::Hex(header.version), ", format ",
                   header.format, " and media type ", header.media,
                   "; expected 0xde001000, at most 2 and at most 4");
  }
  const bool is_sparse = header.format == NNS_SPARSE;
  const size_t needed =
      is_sparse ? header.stored * (SizeOf(spec.type) + sizeof(Position)) : spec.bytes();
  bytes = bytes.subspan(NNS_HEADER_BYTES);
  if (bytes.size() != needed) {
    return Invalid("its header calls for ", needed, " bytes of data, but it has ", bytes.size());
  }
  return HeadedTensor{std::move(spec), is_sparse, bytes};
}

absl::Status HeadedTensor::Unpack(std::byte* dense) const {
  if (!is_sparse) {
    std::ranges::copy(data, dense);
    return absl::OkStatus();
  }
  const size_t element = SizeOf(spec.type);
  const size_t stored = data.size() / (element + sizeof(Position));
  const int64_t count = ElementCount(spec.shape);
  for (size_t index = 0; index < stored; ++index) {
    Position position;
    std::memcpy(&position, &data[stored * element + index * sizeof position], sizeof position);
    asm volatile("" : "+r"(position));  // The client's memory must not be read a second time.
    if (position >= count) {
      return Invalid("its sparse value ", index, " is at ", position, ", but it has only ", count,
                     " elements");
    }
    std::memcpy(dense + position * element, &data[index * element], element);
  }
  return absl::OkStatus();
}

size_t PackedSize(const TensorSpec& spec, const std::byte* dense, uint32_t format) {
  const size_t bytes = spec.bytes();
  if (format != NNS_SPARSE) return NNS_HEADER_BYTES + bytes;
  const size_t element = SizeOf(spec.type);
  size_t stored = 0;
  for (size_t at = 0; at < bytes; at += element) stored += IsStored(dense + at, element);
  return NNS_HEADER_BYTES + stored * (element + sizeof(Position));
}

void Pack(const TensorSpec& spec, const std::byte* dense, uint32_t format, std::byte* packed,
          size_t size) {
  const size_t element = SizeOf(spec.type);
  nns_header header = BlankHeader();
  header.type = ToNnsType(spec.type);
  header.format = format;
  WriteExtents(spec.shape, header.extents);
  if (format == NNS_SPARSE)
    header.stored = (size - NNS_HEADER_BYTES) / (element + sizeof(Position));
  std::memset(packed, 0, NNS_HEADER_BYTES);
  std::memcpy(packed, &header, sizeof header);

  std::byte* const values = packed + NNS_HEADER_BYTES;
  if (format != NNS_SPARSE) {
    std::memcpy(values, dense, spec.bytes());
    return;
  }
  std::byte* const positions = values + header.stored * element;
  const int64_t count = ElementCount(spec.shape);
  for (int64_t at = 0, index = 0; at < count && index < header.stored; ++at) {
    if (!IsStored(dense + at * element, element)) continue;
    const Position position = at;
    std::memcpy(values + index * element, dense + at * element, element);
    std::memcpy(positions + index++ * sizeof position, &position, sizeof position);
  }
}

}  // namespace nnmux::nnstreamer
