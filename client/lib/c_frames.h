// Reads the frames and strides that the C API's options list, and hands mappings back.
#pragma once

#include <memory>
#include <span>
#include <vector>

#include "client/lib/shared_buffer.h"

namespace nnmux::client {

// Gives `tensor` the frame at `index` of `frames`, if there is one. `plane_buffers` gets its
// planes' own buffers, and is empty where they may have none.
absl::Status ReadFrame(const nnmux_frame* const* frames, size_t index, TensorSpec& tensor,
                       std::span<std::shared_ptr<SharedBuffer>> plane_buffers);

// Empty if there are none at `index`.
std::vector<int64_t> ReadStrides(const int64_t* const* strides, size_t index, size_t rank);

absl::Status FindMapping(std::span<const FrameMapping> mappings, size_t input,
                         nnmux_mapping& found);

}  // namespace nnmux::client
