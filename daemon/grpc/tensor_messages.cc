#include "daemon/grpc/tensor_messages.h"

namespace nnmux::calls {
namespace {

using google::protobuf::RepeatedField;
using google::protobuf::RepeatedPtrField;

template <typename T>
std::span<const T> SpanOf(const RepeatedField<T>& values) {
  return {values.data(), static_cast<size_t>(values.size())};
}

FrameArgument ToArgument(const v1::Frame& frame) {
  const v1::Frame::Rectangle& crop = frame.crop();
  FrameArgument argument = {.format = static_cast<PixelFormat>(frame.format()),
                            .width = frame.width(),
                            .height = frame.height(),
                            .rows = frame.rows(),
                            .matrix = static_cast<ColorMatrix>(frame.matrix()),
                            .range = static_cast<FrameArgument::Range>(frame.range()),
                            .crop = {crop.x(), crop.y(), crop.width(), crop.height()},
                            .fit = static_cast<FrameArgument::Fit>(frame.fit()),
                            .layout = static_cast<FrameArgument::Layout>(frame.layout()),
                            .bgr = frame.bgr(),
                            .mean = SpanOf(frame.mean()),
                            .scale = SpanOf(frame.scale()),
                            .pad = SpanOf(frame.pad())};
  for (const v1::Frame::Plane& plane : frame.planes()) {
    argument.planes.push_back({plane.offset(), plane.stride(), plane.buffer()});
  }
  return argument;
}

LaidOutArgument ToArgument(const v1::Tensor& tensor) {
  LaidOutArgument argument = {
      .region = {.tensor = {tensor.name(), tensor.type(), SpanOf(tensor.shape())},
                 .size = tensor.data().size()},
      .strides = SpanOf(tensor.strides())};
  if (tensor.has_frame()) argument.frame = ToArgument(tensor.frame());
  return argument;
}

}  // namespace

std::vector<LaidOutArgument> ToArguments(const RepeatedPtrField<v1::Tensor>& tensors) {
  std::vector<LaidOutArgument> arguments;
  arguments.reserve(tensors.size());
  for (const v1::Tensor& tensor : tensors) arguments.push_back(ToArgument(tensor));
  return arguments;
}

std::vector<LaidOutArgument> ToArguments(const RepeatedPtrField<v1::Region>& regions) {
  std::vector<LaidOutArgument> arguments;
  arguments.reserve(regions.size());
  for (const v1::Region& region : regions) {
    RegionArgument& place = arguments.emplace_back(ToArgument(region.tensor())).region;
    place.buffer = region.buffer();
    place.offset = region.offset();
    place.size = region.size();
  }
  return arguments;
}

void DescribeFrames(const DenseRequest& request, FrameMappings& mappings) {
  for (const auto& [position, frame] : request.frames) {
    const auto real = [](int64_t pixels) { return static_cast<double>(pixels); };
    v1::FrameMapping& mapping = *mappings.Add();
    mapping.set_input(static_cast<uint32_t>(position));
    mapping.mutable_shape()->Add(frame.picture.shape.begin(), frame.picture.shape.end());
    mapping.set_width(static_cast<uint32_t>(frame.picture.width()));
    mapping.set_height(static_cast<uint32_t>(frame.picture.height()));
    mapping.set_scale_x(real(frame.source.width) / real(frame.target.width));
    mapping.set_scale_y(real(frame.source.height) / real(frame.target.height));
    mapping.set_offset_x(real(frame.source.x) - real(frame.target.x) * mapping.scale_x());
    mapping.set_offset_y(real(frame.source.y) - real(frame.target.y) * mapping.scale_y());
  }
}

}  // namespace nnmux::calls
