#include "client/lib/c_frames.h"

#include "client/lib/c_support.h"

namespace nnmux::client {
namespace {

absl::StatusOr<std::vector<float>> ReadValues(const nnmux_channel_values& given,
                                              std::string_view frame, std::string_view field) {
  if (given.count < 0 || given.count > NNMUX_MAX_CHANNELS) {
    return Invalid(frame, ".", field, ".count is ", given.count, ", expected 0 to ",
                   NNMUX_MAX_CHANNELS);
  }
  return std::vector<float>(given.values, given.values + given.count);
}

}  // namespace

absl::Status ReadFrame(const nnmux_frame* const* frames, size_t index, TensorSpec& tensor,
                       std::span<std::shared_ptr<SharedBuffer>> plane_buffers) {
  if (frames == nullptr || frames[index] == nullptr) return absl::OkStatus();
  const std::string name = Cat("options.frames[", index, "]");
  nnmux_frame given = {};
  NNMUX_RETURN_IF_ERROR(CopyOptions(frames[index], &given, sizeof given, name));
  FrameSpec frame = {.format = given.format,
                     .width = given.width,
                     .height = given.height,
                     .rows = given.rows,
                     .matrix = given.matrix,
                     .range = given.range,
                     .crop = {given.crop.x, given.crop.y, given.crop.width, given.crop.height},
                     .fit = given.fit,
                     .layout = given.layout,
                     .bgr = given.bgr != 0};
  for (size_t number = 0; number < NNMUX_MAX_PLANES; ++number) {
    const nnmux_plane& plane = given.planes[number];
    frame.offsets[number] = plane.offset;
    frame.strides[number] = plane.stride;
    if (plane.buffer == nullptr) continue;
    if (plane_buffers.empty()) {
      return Invalid(name, ".planes[", number, "].buffer is set, which only nnmux_bind takes");
    }
    plane_buffers[number] = plane.buffer->shared;
  }
  NNMUX_ASSIGN_OR_RETURN(frame.mean, ReadValues(given.mean, name, "mean"));
  NNMUX_ASSIGN_OR_RETURN(frame.scale, ReadValues(given.scale, name, "scale"));
  NNMUX_ASSIGN_OR_RETURN(frame.pad, ReadValues(given.pad, name, "pad"));
  tensor.frame = std::move(frame);
  return absl::OkStatus();
}

std::vector<int64_t> ReadStrides(const int64_t* const* strides, size_t index, size_t rank) {
  if (strides == nullptr || strides[index] == nullptr) return {};
  return {strides[index], strides[index] + rank};
}

absl::Status FindMapping(std::span<const FrameMapping> mappings, size_t input,
                         nnmux_mapping& found) {
  for (const FrameMapping& mapping : mappings) {
    if (mapping.input != input) continue;
    found = {mapping.width,   mapping.height,   mapping.scale_x,
             mapping.scale_y, mapping.offset_x, mapping.offset_y};
    return absl::OkStatus();
  }
  return Invalid("input ", input, " is not a frame");
}

}  // namespace nnmux::client
