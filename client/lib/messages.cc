#include "client/lib/messages.h"

namespace nnmux::client {
namespace {

using google::protobuf::RepeatedPtrField;

void Fill(const FrameSpec& spec, v1::Frame& frame) {
  frame.set_format(static_cast<v1::Frame::Format>(spec.format));
  frame.set_width(spec.width);
  frame.set_height(spec.height);
  frame.set_rows(spec.rows);
  for (size_t index = 0; index < NNMUX_MAX_PLANES; ++index) {
    v1::Frame::Plane& plane = *frame.add_planes();
    plane.set_offset(spec.offsets[index]);
    plane.set_stride(spec.strides[index]);
  }
  frame.set_matrix(static_cast<v1::Frame::Matrix>(spec.matrix));
  frame.set_range(static_cast<v1::Frame::Range>(spec.range));
  v1::Frame::Rectangle& crop = *frame.mutable_crop();
  crop.set_x(spec.crop.x);
  crop.set_y(spec.crop.y);
  crop.set_width(spec.crop.width);
  crop.set_height(spec.crop.height);
  frame.set_fit(static_cast<v1::Frame::Fit>(spec.fit));
  frame.set_layout(static_cast<v1::Frame::Layout>(spec.layout));
  frame.set_bgr(spec.bgr);
  frame.mutable_mean()->Add(spec.mean.begin(), spec.mean.end());
  frame.mutable_scale()->Add(spec.scale.begin(), spec.scale.end());
  frame.mutable_pad()->Add(spec.pad.begin(), spec.pad.end());
}

nnmux_port ToPort(const v1::Port& message, ModelInfo& info) {
  const bool has_rank = !message.rank_unknown() && message.dimensions_size() <= NNMUX_MAX_RANK;
  nnmux_port port = {.name = info.Keep(message.name()),
                     .type = message.type(),
                     .shape = {.rank = has_rank ? message.dimensions_size() : NNMUX_UNKNOWN},
                     .scale = message.scale(),
                     .zero_point = message.zero_point()};
  std::fill(std::begin(port.dim_names), std::end(port.dim_names), "");
  for (int axis = 0; axis < port.shape.rank; ++axis) {
    port.shape.dims[axis] = message.dimensions(axis).extent();
    port.dim_names[axis] = info.Keep(message.dimensions(axis).name());
  }
  return port;
}

// The application reads as much as the shape says, and a remote daemon may be anything.
bool IsWhole(const Output& output) {
  size_t bytes = SizeOf(
      ElementTypeFromNumber(static_cast<int32_t>(output.type)).value_or(ElementType::kUndefined));
  if (std::count(output.shape.begin(), output.shape.end(), 0) != 0) bytes = 0;
  for (const int64_t extent : output.shape) {
    if (extent < 0 || __builtin_mul_overflow(bytes, extent, &bytes)) return false;
  }
  return bytes == output.data.size();
}

}  // namespace

void Fill(const ModelKey& model, v1::ModelReference& reference) {
  if (model.name.empty()) {
    reference.set_handle(model.handle);
  } else {
    reference.set_name(Printable(model.name));
  }
}

// Strings in messages must be UTF-8, and the daemon escapes the model's names in the same way.
void Fill(const TensorSpec& spec, v1::Tensor& tensor) {
  tensor.set_name(Printable(spec.name));
  tensor.set_type(static_cast<v1::ElementType>(spec.type));
  tensor.mutable_shape()->Add(spec.shape.begin(), spec.shape.end());
  tensor.mutable_strides()->Add(spec.strides.begin(), spec.strides.end());
  if (spec.frame) Fill(*spec.frame, *tensor.mutable_frame());
}

void Fill(std::span<const RegionSpec> specs, RepeatedPtrField<v1::Region>& regions) {
  for (const RegionSpec& spec : specs) {
    v1::Region& region = *regions.Add();
    Fill(spec.tensor, *region.mutable_tensor());
    region.set_buffer(spec.buffer);
    region.set_offset(spec.offset);
    region.set_size(spec.size);
    if (!spec.tensor.frame) continue;
    v1::Frame& frame = *region.mutable_tensor()->mutable_frame();
    for (int plane = 0; plane < NNMUX_MAX_PLANES; ++plane) {
      frame.mutable_planes(plane)->set_buffer(spec.plane_buffers[plane]);
    }
  }
}

std::vector<PlannedOutput> ToOutputs(const RepeatedPtrField<v1::PlannedOutput>& messages) {
  std::vector<PlannedOutput> outputs;
  for (const v1::PlannedOutput& message : messages) {
    outputs.push_back({static_cast<ElementType>(message.type()), std::nullopt, message.name()});
    if (message.depends_on_data()) continue;
    outputs.back().shape.emplace(message.shape().begin(), message.shape().end());
  }
  return outputs;
}

std::vector<FrameMapping> ToMappings(const RepeatedPtrField<v1::FrameMapping>& messages) {
  std::vector<FrameMapping> mappings;
  mappings.reserve(messages.size());
  for (const v1::FrameMapping& message : messages) {
    mappings.push_back({message.input(), message.width(), message.height(), message.scale_x(),
                        message.scale_y(), message.offset_x(), message.offset_y()});
  }
  return mappings;
}

Loaded ToLoaded(const v1::ModelDescription& message) {
  auto info = std::make_unique<ModelInfo>(message.format(), message.device(), message.digest(),
                                          message.weight_bytes());
  for (const v1::Port& port : message.inputs()) info->AddInput(ToPort(port, *info));
  for (const v1::Port& port : message.outputs()) info->AddOutput(ToPort(port, *info));
  for (const v1::Property& entry : message.metadata())
    info->AddMetadata(entry.key(), entry.value());
  return {message.handle(), std::move(info), message.stateful()};
}

absl::StatusOr<Answer> TakeAnswer(v1::InferResponse& response) {
  Answer answer = {.times = {.submitted_ns = response.submitted_ns(),
                             .started_ns = response.started_ns(),
                             .finished_ns = response.finished_ns(),
                             .queue_ns = response.queue_ns(),
                             .compute_ns = response.compute_ns(),
                             .device_ns = response.device_ns(),
                             .missed = response.missed() ? 1 : 0},
                   .mappings = ToMappings(response.frames())};
  for (v1::Tensor& tensor : *response.mutable_outputs()) {
    answer.outputs.push_back({static_cast<ElementType>(tensor.type()),
                              Shape(tensor.shape().begin(), tensor.shape().end()),
                              std::move(*tensor.mutable_data()), tensor.name()});
    if (!IsWhole(answer.outputs.back())) {
      return absl::InternalError(
          Cat("the daemon's output ", Quoted(tensor.name()), " has not the size of its shape"));
    }
  }
  return answer;
}

}  // namespace nnmux::client
