// NNStreamer's descriptions of tensors, for both the backend and the stand-in library.
#pragma once

#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "base/element_type.h"
#include "proto/nnstreamer/abi.h"

namespace nnmux::nnstreamer {

// kUndefined and NNS_NO_TYPE where the other side has no such type.
ElementType FromNnsType(uint32_t type);
uint32_t ToNnsType(ElementType type);
uint32_t TypeNamed(std::string_view name);

inline constexpr const char* kFormatNames[] = {"static", "flexible", "sparse"};

// The position of `name`, in either case.
std::optional<uint32_t> PositionIn(std::span<const char* const> names, std::string_view name);

// These three take NNS_MAX_RANK extents.
uint32_t RankOf(const uint32_t* extents);
// At least one, and none after a zero.
bool AreValidExtents(const uint32_t* extents);
// Outer extents of 1 make no difference.
bool AreSameExtents(const uint32_t* a, const uint32_t* b);

// Init() ignores what was there. Free() leaves it as Init() does.
void Init(nns_tensor_info& tensor);
void Init(nns_tensors_info& info);
void Free(nns_tensor_info& tensor);
void Free(nns_tensors_info& info);
// Makes room for it if need be. `index` is below NNS_MAX_TENSORS.
nns_tensor_info& At(nns_tensors_info& info, size_t index);
// A blank one where there is no room yet.
const nns_tensor_info& At(const nns_tensors_info& info, size_t index);

nns_header BlankHeader();
bool IsValid(const nns_header& header);

}  // namespace nnmux::nnstreamer
