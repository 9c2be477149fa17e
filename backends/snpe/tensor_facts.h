#pragma once

#include <string>

#include "backends/snpe/api.h"

namespace nnmux::snpe {

// An input or output of a built network, as its user buffer holds it.
struct TensorFacts {
  // Unless `native`, SNPE converts quantised and half tensors from and to float32.
  static absl::StatusOr<TensorFacts> Query(const Api& api, void* network, std::string name,
                                           bool native);

  size_t bytes() const { return ByteSize(type, shape); }
  bool is_quantised() const { return scale != 0; }

  absl::StatusOr<Handle> MakeEncoding(const Api& api) const;
  absl::StatusOr<Handle> MakeStrides(const Api& api) const;
  // The CPU and GPU runtimes choose an output's range anew in each run, and note it in `buffer`.
  // This restates the levels at `data` in the range that clients know.
  absl::Status RestoreRange(const Api& api, void* buffer, std::byte* data) const;

  std::string name;
  Shape shape;
  Encoding encoding = Encoding::kFloat;
  ElementType type = ElementType::kFloat32;
  bool is_converted = false;
  float scale = 0;
  int32_t zero_point = 0;
};

}  // namespace nnmux::snpe
