#include "backends/nnstreamer/common/tensors_info.h"

#include <algorithm>
#include <cstdlib>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "base/status.h"

namespace nnmux::nnstreamer {
namespace {

constexpr int32_t kOnnxTypes[NNS_NO_TYPE] = {NNS_ONNX_TYPES};
constexpr nns_tensor_info kBlank = {.type = NNS_NO_TYPE};
constexpr size_t kRest = NNS_MAX_TENSORS - NNS_INLINE_TENSORS;

bool IsNamed(std::string_view given, std::string_view name) {
  return absl::EqualsIgnoreCase(absl::StripAsciiWhitespace(ForAbseil(given)), ForAbseil(name));
}

}  // namespace

ElementType FromNnsType(uint32_t type) {
  return type < NNS_NO_TYPE ? static_cast<ElementType>(kOnnxTypes[type]) : ElementType::kUndefined;
}

uint32_t ToNnsType(ElementType type) {
  return std::ranges::find(kOnnxTypes, static_cast<int32_t>(type)) - kOnnxTypes;
}

uint32_t TypeNamed(std::string_view name) {
  uint32_t type = 0;
  while (type < NNS_NO_TYPE && !IsNamed(name, Name(FromNnsType(type)))) ++type;
  return type;
}

std::optional<uint32_t> PositionIn(std::span<const char* const> names, std::string_view name) {
  for (uint32_t index = 0; index < names.size(); ++index) {
    if (IsNamed(name, names[index])) return index;
  }
  return std::nullopt;
}

uint32_t RankOf(const uint32_t* extents) {
  return std::find(extents, extents + NNS_MAX_RANK, 0) - extents;
}

bool AreValidExtents(const uint32_t* extents) {
  const uint32_t rank = RankOf(extents);
  return rank > 0 && std::count(extents, extents + NNS_MAX_RANK, 0) == NNS_MAX_RANK - rank;
}

bool AreSameExtents(const uint32_t* a, const uint32_t* b) {
  return AreValidExtents(a) && AreValidExtents(b) &&
         std::equal(a, a + NNS_MAX_RANK, b,
                    [](uint32_t x, uint32_t y) { return std::max(x, 1U) == std::max(y, 1U); });
}

void Init(nns_tensor_info& tensor) { tensor = kBlank; }

void Init(nns_tensors_info& info) {
  info = {.format = NNS_STATIC};
  std::ranges::fill(info.first, kBlank);
}

void Free(nns_tensor_info& tensor) {
  std::free(tensor.name);
  Init(tensor);
}

void Free(nns_tensors_info& info) {
  const size_t held = info.rest != nullptr ? NNS_MAX_TENSORS : NNS_INLINE_TENSORS;
  for (size_t index = 0; index < held; ++index) Free(At(info, index));
  std::free(info.rest);
  Init(info);
}

nns_tensor_info& At(nns_tensors_info& info, size_t index) {
  if (index < NNS_INLINE_TENSORS) return info.first[index];
  if (info.rest == nullptr) {
    info.rest = static_cast<nns_tensor_info*>(std::malloc(kRest * sizeof(nns_tensor_info)));
    if (info.rest == nullptr) throw std::bad_alloc();
    std::fill_n(info.rest, kRest, kBlank);
  }
  return info.rest[index - NNS_INLINE_TENSORS];
}

const nns_tensor_info& At(const nns_tensors_info& info, size_t index) {
  if (index < NNS_INLINE_TENSORS) return info.first[index];
  if (info.rest == nullptr || index >= NNS_MAX_TENSORS) return kBlank;
  return info.rest[index - NNS_INLINE_TENSORS];
}

nns_header BlankHeader() {
  return {.magic = NNS_HEADER_MAGIC,
          .version = NNS_HEADER_VERSION,
          .type = NNS_NO_TYPE,
          .format = NNS_STATIC,
          .media = NNS_MEDIA_TENSOR};
}

bool IsValid(const nns_header& header) {
  return header.magic == NNS_HEADER_MAGIC && header.version >> 12 == NNS_HEADER_VERSION >> 12 &&
         header.type < NNS_NO_TYPE && AreValidExtents(header.extents) &&
         header.format < NNS_NO_FORMAT && header.media <= NNS_MEDIA_TENSOR;
}

}  // namespace nnmux::nnstreamer
