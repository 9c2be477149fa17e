// The functions on types, extents, descriptions of tensors and their headers.
#include <algorithm>
#include <cstdlib>
#include <cstring>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "backends/nnstreamer/common/tensors_info.h"
#include "backends/nnstreamer/stand_in/exports.h"
#include "base/status.h"

namespace nnmux::nnstreamer {
namespace {

char* Give(const std::string& text) { return strdup(text.c_str()); }

std::string ExtentsText(const uint32_t* extents) {
  return absl::StrJoin(extents, extents + RankOf(extents), ":");
}

// The innermost `rank` extents, or all for 0. `pads` adds ones until there are that many.
std::string ExtentsText(const uint32_t* extents, unsigned rank, bool pads) {
  std::vector<uint32_t> shown(extents, extents + RankOf(extents));
  if (rank > 0 && (pads || rank < shown.size())) shown.resize(rank, 1);
  return absl::StrJoin(shown, ":");
}

std::string TypeText(uint32_t type) {
  return std::string(type < NNS_NO_TYPE ? Name(FromNnsType(type)) : "");
}

std::string TensorText(const nns_tensor_info& tensor) {
  return Cat(tensor.name != nullptr ? Cat("'", tensor.name, "' ") : "", TypeText(tensor.type), " (",
             ExtentsText(tensor.extents), ")");
}

std::string TensorsText(const nns_tensors_info& info) {
  std::string text = info.format < NNS_NO_FORMAT ? kFormatNames[info.format] : "unknown";
  for (size_t index = 0; index < info.count && index < NNS_MAX_TENSORS; ++index)
    text += Cat(index == 0 ? ": " : ", ", TensorText(At(info, index)));
  return text;
}

// Null if there is no tensor.
char* List(const nns_tensors_info& info,
           absl::FunctionRef<std::string(const nns_tensor_info&)> text_of) {
  std::string list;
  for (size_t index = 0; index < info.count; ++index)
    list += Cat(index > 0 ? "," : "", text_of(At(info, index)));
  return info.count > 0 ? Give(list) : nullptr;
}

// Returns how many items there were. The caller sets the count.
unsigned ParseList(nns_tensors_info& info, const char* list, const char* separators,
                   void (*take)(const std::string& item, nns_tensor_info& tensor)) {
  if (list == nullptr || *list == '\0') return 0;
  unsigned count = 0;
  for (const absl::string_view item : absl::StrSplit(list, absl::ByAnyChar(separators))) {
    if (count == NNS_MAX_TENSORS) break;
    take(std::string(absl::StripAsciiWhitespace(item)), At(info, count++));
  }
  return count;
}

}  // namespace

// ---- Types and formats ----

NNS_EXPORT size_t gst_tensor_get_element_size(uint32_t type) { return SizeOf(FromNnsType(type)); }

NNS_EXPORT uint32_t gst_tensor_get_type(const char* name) {
  return TypeNamed(name != nullptr ? name : "");
}

NNS_EXPORT const char* gst_tensor_get_type_string(uint32_t type) {
  // Name() gives whole literals.
  return type < NNS_NO_TYPE ? Name(FromNnsType(type)).data() : nullptr;
}

NNS_EXPORT uint32_t gst_tensor_get_format(const char* name) {
  return PositionIn(kFormatNames, name != nullptr ? name : "").value_or(NNS_NO_FORMAT);
}

NNS_EXPORT const char* gst_tensor_get_format_string(uint32_t format) {
  return format < NNS_NO_FORMAT ? kFormatNames[format] : nullptr;
}

// ---- Extents ----

NNS_EXPORT int gst_tensor_dimension_is_valid(const uint32_t* extents) {
  return AreValidExtents(extents);
}

NNS_EXPORT int gst_tensor_dimension_is_equal(const uint32_t* a, const uint32_t* b) {
  return AreSameExtents(a, b);
}

NNS_EXPORT unsigned gst_tensor_dimension_get_rank(const uint32_t* extents) {
  return RankOf(extents);
}

NNS_EXPORT unsigned gst_tensor_dimension_get_min_rank(const uint32_t* extents) {
  unsigned rank = RankOf(extents);
  while (rank > 1 && extents[rank - 1] == 1) --rank;
  return rank;
}

NNS_EXPORT size_t gst_tensor_get_element_count(const uint32_t* extents) {
  size_t count = extents[0];
  for (unsigned axis = 1; axis < RankOf(extents); ++axis) count *= extents[axis];
  return count;
}

NNS_EXPORT unsigned gst_tensor_parse_dimension(const char* text, uint32_t* extents) {
  std::fill_n(extents, NNS_MAX_RANK, 0);
  unsigned rank = 0;
  for (const absl::string_view item : absl::StrSplit(text != nullptr ? text : "", ':')) {
    if (rank == NNS_MAX_RANK || absl::StripAsciiWhitespace(item).empty()) break;
    extents[rank++] = std::strtoul(std::string(item).c_str(), nullptr, 10);
  }
  return rank;
}

NNS_EXPORT char* gst_tensor_get_dimension_string(const uint32_t* extents) {
  return Give(ExtentsText(extents));
}

NNS_EXPORT char* gst_tensor_get_rank_dimension_string(const uint32_t* extents, unsigned rank,
                                                      int pads) {
  return Give(ExtentsText(extents, rank, pads != 0));
}

NNS_EXPORT int gst_tensor_dimension_string_is_equal(const char* a, const char* b) {
  const auto split = [](const char* list) -> std::vector<std::string> {
    return absl::StrSplit(list, absl::ByAnyChar(",."));
  };
  if (*a == '\0' && *b == '\0') return 1;
  return std::ranges::equal(split(a), split(b), [](const std::string& x, const std::string& y) {
    uint32_t extents[2][NNS_MAX_RANK];
    gst_tensor_parse_dimension(x.c_str(), extents[0]);
    gst_tensor_parse_dimension(y.c_str(), extents[1]);
    return AreSameExtents(extents[0], extents[1]);
  });
}

// ---- One tensor ----

NNS_EXPORT void gst_tensor_info_init(nns_tensor_info* tensor) {
  if (tensor != nullptr) Init(*tensor);
}

NNS_EXPORT void gst_tensor_info_free(nns_tensor_info* tensor) {
  if (tensor != nullptr) Free(*tensor);
}

NNS_EXPORT void gst_tensor_info_copy_n(nns_tensor_info* to, const nns_tensor_info* from,
                                       unsigned rank) {
  to->name = from->name != nullptr ? strdup(from->name) : nullptr;
  to->type = from->type;
  std::copy_n(from->extents, rank, to->extents);
}

NNS_EXPORT void gst_tensor_info_copy(nns_tensor_info* to, const nns_tensor_info* from) {
  gst_tensor_info_copy_n(to, from, NNS_MAX_RANK);
}

NNS_EXPORT size_t gst_tensor_info_get_size(const nns_tensor_info* tensor) {
  if (tensor == nullptr) return 0;
  return gst_tensor_get_element_count(tensor->extents) * gst_tensor_get_element_size(tensor->type);
}

NNS_EXPORT unsigned gst_tensor_info_get_rank(const nns_tensor_info* tensor) {
  return tensor != nullptr ? RankOf(tensor->extents) : 0;
}

NNS_EXPORT int gst_tensor_info_validate(const nns_tensor_info* tensor) {
  return tensor != nullptr && tensor->type < NNS_NO_TYPE && AreValidExtents(tensor->extents);
}

NNS_EXPORT int gst_tensor_info_is_equal(const nns_tensor_info* a, const nns_tensor_info* b) {
  return gst_tensor_info_validate(a) && gst_tensor_info_validate(b) && a->type == b->type &&
         AreSameExtents(a->extents, b->extents);
}

NNS_EXPORT char* gst_tensor_info_to_string(const nns_tensor_info* tensor) {
  return Give(TensorText(*tensor));
}

// ---- Lists of tensors ----

NNS_EXPORT void gst_tensors_info_init(nns_tensors_info* info) {
  if (info != nullptr) Init(*info);
}

NNS_EXPORT void gst_tensors_info_free(nns_tensors_info* info) {
  if (info != nullptr) Free(*info);
}

// Only version 2.4.0 declares it.
NNS_EXPORT int gst_tensors_info_extra_create(nns_tensors_info* info) {
  if (info != nullptr) At(*info, NNS_INLINE_TENSORS);
  return info != nullptr;
}

NNS_EXPORT nns_tensor_info* gst_tensors_info_get_nth_info(nns_tensors_info* info, unsigned index) {
  return info != nullptr && index < NNS_MAX_TENSORS ? &At(*info, index) : nullptr;
}

NNS_EXPORT void gst_tensors_info_copy(nns_tensors_info* to, const nns_tensors_info* from) {
  Init(*to);
  to->count = from->count;
  to->format = from->format;
  for (size_t index = 0; index < from->count && index < NNS_MAX_TENSORS; ++index)
    gst_tensor_info_copy(&At(*to, index), &At(*from, index));
}

// Of them all, if `only` is negative.
NNS_EXPORT size_t gst_tensors_info_get_size(const nns_tensors_info* info, int only) {
  size_t bytes = 0;
  for (int64_t index = 0; index < info->count; ++index) {
    if (only < 0 || index == only) bytes += gst_tensor_info_get_size(&At(*info, index));
  }
  return bytes;
}

NNS_EXPORT int gst_tensors_info_is_equal(const nns_tensors_info* a, const nns_tensors_info* b) {
  if (a->format != b->format || a->format >= NNS_NO_FORMAT) return 0;
  if (a->format != NNS_STATIC) return 1;
  for (size_t index = 0; index < a->count; ++index) {
    if (!gst_tensor_info_is_equal(&At(*a, index), &At(*b, index))) return 0;
  }
  return a->count > 0 && a->count == b->count;
}

// Only what is valid equals itself.
NNS_EXPORT int gst_tensors_info_validate(const nns_tensors_info* info) {
  return info != nullptr && gst_tensors_info_is_equal(info, info);
}

NNS_EXPORT unsigned gst_tensors_info_parse_dimensions_string(nns_tensors_info* info,
                                                             const char* list) {
  return ParseList(*info, list, ",.", [](const std::string& item, nns_tensor_info& tensor) {
    gst_tensor_parse_dimension(item.c_str(), tensor.extents);
  });
}

NNS_EXPORT unsigned gst_tensors_info_parse_types_string(nns_tensors_info* info, const char* list) {
  return ParseList(*info, list, ",.", [](const std::string& item, nns_tensor_info& tensor) {
    tensor.type = TypeNamed(item);
  });
}

NNS_EXPORT unsigned gst_tensors_info_parse_names_string(nns_tensors_info* info, const char* list) {
  return ParseList(*info, list, ",", [](const std::string& item, nns_tensor_info& tensor) {
    std::free(tensor.name);
    tensor.name = item.empty() ? nullptr : Give(item);
  });
}

NNS_EXPORT char* gst_tensors_info_get_dimensions_string(const nns_tensors_info* info) {
  return List(*info, [](const nns_tensor_info& tensor) { return ExtentsText(tensor.extents); });
}

NNS_EXPORT char* gst_tensors_info_get_rank_dimensions_string(const nns_tensors_info* info,
                                                             unsigned rank, int pads) {
  return List(*info, [&](const nns_tensor_info& tensor) {
    return ExtentsText(tensor.extents, rank, pads != 0);
  });
}

NNS_EXPORT char* gst_tensors_info_get_types_string(const nns_tensors_info* info) {
  return List(*info, [](const nns_tensor_info& tensor) { return TypeText(tensor.type); });
}

NNS_EXPORT char* gst_tensors_info_get_names_string(const nns_tensors_info* info) {
  return List(*info, [](const nns_tensor_info& tensor) {
    return std::string(tensor.name != nullptr ? tensor.name : "");
  });
}

NNS_EXPORT char* gst_tensors_info_to_string(const nns_tensors_info* info) {
  return Give(TensorsText(*info));
}

// A line for each position.
NNS_EXPORT char* gst_tensors_info_compare_to_string(const nns_tensors_info* a,
                                                    const nns_tensors_info* b) {
  std::string text;
  for (size_t index = 0; index < std::max(a->count, b->count) && index < NNS_MAX_TENSORS; ++index) {
    const std::string left = index < a->count ? TensorText(At(*a, index)) : "none";
    const std::string right = index < b->count ? TensorText(At(*b, index)) : "none";
    text += Cat(index, ": ", left, left == right ? " = " : " differs from ", right, "\n");
  }
  return Give(text);
}

// ---- A stream's tensors and its rate ----

struct StreamConfig {
  nns_tensors_info info;
  int frames;  // In `seconds`.
  int seconds;
};

NNS_EXPORT void gst_tensors_config_init(StreamConfig* config) {
  Init(config->info);
  config->frames = config->seconds = -1;
}

NNS_EXPORT void gst_tensors_config_free(StreamConfig* config) { Free(config->info); }

NNS_EXPORT void gst_tensors_config_copy(StreamConfig* to, const StreamConfig* from) {
  *to = {.frames = from->frames, .seconds = from->seconds};
  gst_tensors_info_copy(&to->info, &from->info);
}

NNS_EXPORT int gst_tensors_config_validate(const StreamConfig* config) {
  return config != nullptr && config->frames >= 0 && config->seconds > 0 &&
         gst_tensors_info_validate(&config->info);
}

NNS_EXPORT int gst_tensors_config_is_equal(const StreamConfig* a, const StreamConfig* b) {
  return gst_tensors_config_validate(a) && gst_tensors_config_validate(b) &&
         int64_t{a->frames} * b->seconds == int64_t{b->frames} * a->seconds &&
         gst_tensors_info_is_equal(&a->info, &b->info);
}

NNS_EXPORT char* gst_tensors_config_to_string(const StreamConfig* config) {
  return Give(Cat(TensorsText(config->info), " at ", config->frames, "/", config->seconds, " Hz"));
}

// ---- Headers of flexible and sparse tensors ----

NNS_EXPORT void gst_tensor_meta_info_init(nns_header* header) { *header = BlankHeader(); }

NNS_EXPORT int gst_tensor_meta_info_validate(const nns_header* header) {
  return header != nullptr && IsValid(*header);
}

NNS_EXPORT int gst_tensor_meta_info_get_version(const nns_header* header, unsigned* major,
                                                unsigned* minor) {
  if (header == nullptr || header->magic != NNS_HEADER_MAGIC ||
      header->version >> 24 != NNS_HEADER_VERSION >> 24) {
    return 0;
  }
  if (major != nullptr) *major = header->version >> 12 & 0xfff;
  if (minor != nullptr) *minor = header->version & 0xfff;
  return 1;
}

NNS_EXPORT size_t gst_tensor_meta_info_get_header_size(const nns_header* header) {
  return header != nullptr && header->magic == NNS_HEADER_MAGIC ? NNS_HEADER_BYTES : 0;
}

NNS_EXPORT size_t gst_tensor_meta_info_get_data_size(const nns_header* header) {
  if (!gst_tensor_meta_info_validate(header)) return 0;
  const size_t element = gst_tensor_get_element_size(header->type);
  return header->format == NNS_SPARSE ? header->stored * (element + sizeof(uint32_t))
                                      : element * gst_tensor_get_element_count(header->extents);
}

NNS_EXPORT int gst_tensor_meta_info_update_header(const nns_header* header, void* bytes) {
  if (bytes == nullptr || !gst_tensor_meta_info_validate(header)) return 0;
  std::memset(bytes, 0, NNS_HEADER_BYTES);
  std::memcpy(bytes, header, sizeof *header);
  return 1;
}

NNS_EXPORT int gst_tensor_meta_info_parse_header(nns_header* header, const void* bytes) {
  if (header == nullptr || bytes == nullptr) return 0;
  std::memcpy(header, bytes, sizeof *header);
  if (header->format != NNS_SPARSE) header->stored = 0;
  return IsValid(*header);
}

NNS_EXPORT int gst_tensor_meta_info_convert(const nns_header* header, nns_tensor_info* tensor) {
  if (tensor == nullptr || !gst_tensor_meta_info_validate(header)) return 0;
  *tensor = {.type = header->type};
  std::ranges::copy(header->extents, tensor->extents);
  return 1;
}

NNS_EXPORT int gst_tensor_info_convert_to_meta(const nns_tensor_info* tensor, nns_header* header) {
  if (header == nullptr || !gst_tensor_info_validate(tensor)) return 0;
  *header = BlankHeader();
  header->type = tensor->type;
  std::ranges::copy(tensor->extents, header->extents);
  return 1;
}

}  // namespace nnmux::nnstreamer
