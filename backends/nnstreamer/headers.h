// Flexible and sparse tensors: bytes that begin with their own type and shape.
#pragma once

#include "backends/nnstreamer/tensor_spec.h"

namespace nnmux::nnstreamer {

struct HeadedTensor {
  // `bytes` may be a client's: the header is copied, and then checked.
  static absl::StatusOr<HeadedTensor> Parse(std::span<const std::byte> bytes);

  // `dense` is zero-filled, and has room for `spec`.
  absl::Status Unpack(std::byte* dense) const;

  TensorSpec spec;
  bool is_sparse = false;
  std::span<const std::byte> data;
};

// In both, `format` is NNS_FLEXIBLE or NNS_SPARSE, and `dense` is private memory.
size_t PackedSize(const TensorSpec& spec, const std::byte* dense, uint32_t format);
// `size` is what PackedSize() gave.
void Pack(const TensorSpec& spec, const std::byte* dense, uint32_t format, std::byte* packed,
          size_t size);

}  // namespace nnmux::nnstreamer
