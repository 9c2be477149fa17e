// Tensors as nnmux describes them, to and from NNStreamer's terms.
#pragma once

#include "backends/nnstreamer/common/tensors_info.h"
#include "base/shape.h"

namespace nnmux::nnstreamer {

struct TensorSpec {
  std::string name;
  ElementType type = ElementType::kUndefined;
  Shape shape;  // Outermost first.

  size_t bytes() const { return ByteSize(type, shape); }
};
using TensorSpecs = std::vector<TensorSpec>;

// Names and outer extents of 1 make no difference.
bool AreAlike(const TensorSpecs& a, const TensorSpecs& b);
// Adds or removes outer extents of 1, as far as that can reach `rank`.
void SetRank(Shape& shape, size_t rank);
// "uint8[1,224,224,3], float32[4]"
std::string ToString(const TensorSpecs& tensors);

// These check what they are given.
absl::StatusOr<TensorSpec> ToSpec(uint32_t type, const uint32_t* extents);
absl::StatusOr<TensorSpecs> ToSpecs(const nns_tensors_info& info);

// UNIMPLEMENTED for an empty tensor or a scalar, which NNStreamer has no way to describe.
absl::Status CheckDescribable(const TensorSpecs& tensors);
// `extents` has room for NNS_MAX_RANK.
void WriteExtents(const Shape& shape, uint32_t* extents);
// Frees what `info` held. An undefined type or an empty shape is left blank.
void Assign(nns_tensors_info& info, const TensorSpecs& tensors);

struct OwnedInfo {
  explicit OwnedInfo(const TensorSpecs& tensors = {}) {
    Init(info);
    Assign(info, tensors);
  }
  OwnedInfo(const OwnedInfo&) = delete;
  ~OwnedInfo() { Free(info); }

  nns_tensors_info info;
};

}  // namespace nnmux::nnstreamer
