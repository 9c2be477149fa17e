#include "daemon/core/frame_argument.h"

#include <algorithm>

#include "daemon/core/arguments.h"

namespace nnmux {
namespace {

using Fit = FrameArgument::Fit;
using Layout = FrameArgument::Layout;

template <typename Enum>
absl::Status CheckChoice(std::string_view field, Enum choice, Enum first, Enum last) {
  if (choice >= first && choice <= last) return absl::OkStatus();
  return Invalid("the ", field, " is ", static_cast<int>(choice), ", expected ",
                 static_cast<int>(first), " to ", static_cast<int>(last));
}

absl::Status CheckChoices(const FrameArgument& frame) {
  NNMUX_RETURN_IF_ERROR(
      CheckChoice("format", frame.format, PixelFormat::kNv12, PixelFormat::kGrey));
  NNMUX_RETURN_IF_ERROR(CheckChoice("range", frame.range, {}, FrameArgument::Range::kFull));
  NNMUX_RETURN_IF_ERROR(CheckChoice("fit", frame.fit, {}, Fit::kCenterCrop));
  return CheckChoice("layout", frame.layout, {}, Layout::kNhwc);
}

// What is too large stays so, for FrameConversion::Check() to refuse.
int64_t Signed(uint64_t bytes) {
  return static_cast<int64_t>(std::min<uint64_t>(bytes, kMaxTensorBytes + 1));
}

// As in V4L2, a chroma row has the same share of the first plane's stride as of its bytes.
int64_t ImpliedStride(const PlaneLayout& plane, int64_t width, int64_t first_stride) {
  if (first_stride == 0) return plane.RowBytes(width);
  const SampleLayout& sample = plane.samples.back();
  return DivideRoundingUp(first_stride * sample.step, 1 << sample.column_shift);
}

absl::Status PlacePlanes(const FrameArgument& frame, CheckedFrame& checked) {
  const FormatLayout& layout = checked.conversion.layout();
  std::vector<FrameArgument::Plane> given = frame.planes;
  for (size_t index = layout.planes.size(); index < given.size(); ++index) {
    if ((given[index].offset | given[index].stride | given[index].buffer) == 0) continue;
    return Invalid("plane ", index, " is set, but ", layout.name, " has ", layout.planes.size());
  }
  given.resize(layout.planes.size());
  if (given[0].buffer != 0)
    return Invalid("plane 0 names a buffer; it always lies in the region's");
  if (frame.rows != 0 && frame.rows < frame.height) {
    return Invalid("rows is ", frame.rows, ", expected at least the height, ", frame.height);
  }

  const int64_t rows = std::max(frame.rows, frame.height);
  FrameConversion::Plane next;
  for (size_t index = 0; index < given.size(); ++index) {
    FrameConversion::Plane plane = next;
    if (given[index].buffer != 0) {
      checked.other_buffers.push_back(given[index]);
      plane = {.input = std::ssize(checked.other_buffers)};
    } else if (given[index].offset != 0) {
      plane = {.offset = Signed(given[index].offset)};
    }
    plane.stride = Signed(given[index].stride);
    if (plane.stride == 0) {
      plane.stride = ImpliedStride(layout.planes[index], frame.width, Signed(given[0].stride));
    }
    checked.conversion.planes.push_back(plane);
    next = plane;
    next.offset = SaturatingAdd(plane.offset,
                                SaturatingMultiply(plane.stride, layout.planes[index].Rows(rows)));
  }
  return absl::OkStatus();
}

absl::StatusOr<PictureShape> FindPicture(const FrameArgument& frame, const Port& port,
                                         std::span<const int64_t> wanted) {
  std::optional<Shape> shape;
  if (!wanted.empty()) {
    NNMUX_RETURN_IF_ERROR(CheckInputShape(port, wanted));
    shape.emplace(wanted.begin(), wanted.end());
  } else if (port.dimensions) {
    shape.emplace();
    for (const Dimension& dimension : *port.dimensions) shape->push_back(dimension.extent);
  }
  std::optional<bool> channels_last;
  if (frame.layout != Layout::kImplied) channels_last = frame.layout == Layout::kNhwc;
  const std::optional<PictureShape> picture = PictureShape::Find(shape, channels_last);
  if (picture && (IsFloat(port.type) || IsInteger(port.type))) return *picture;
  return Invalid("a frame does not fit ", Name(port.type), shape ? ToString(*shape) : "",
                 !channels_last   ? ""
                 : *channels_last ? " as NHWC"
                                  : " as NCHW",
                 "; expected ", kPictureShapes);
}

// The largest part of `room` that has the proportions of `model`, in its middle.
Rectangle Inscribed(const Rectangle& model, Rectangle room) {
  const auto scaled = [](int64_t side, int64_t times, int64_t over) {
    return std::max<int64_t>((2 * side * times + over) / (2 * over), 1);
  };
  const int64_t width = std::min(room.width, scaled(model.width, room.height, model.height));
  const int64_t height = std::min(room.height, scaled(model.height, room.width, model.width));
  return {room.x + (room.width - width) / 2, room.y + (room.height - height) / 2, width, height};
}

void ApplyFit(Fit fit, FrameConversion& conversion) {
  if (fit == Fit::kStretch) return;
  if (fit == Fit::kCenterCrop) {
    conversion.source = Inscribed(conversion.target, conversion.source);
    return;
  }
  conversion.target = Inscribed(conversion.source, conversion.target);
  if (fit == Fit::kLetterboxTopLeft) conversion.target.x = conversion.target.y = 0;
}

absl::Status SetNumbers(const FrameArgument& frame, const Port& port, FrameConversion& conversion) {
  const auto channels = static_cast<size_t>(conversion.picture.channels());
  for (const auto& [name, values] :
       {std::pair{"mean", frame.mean}, {"scale", frame.scale}, {"pad", frame.pad}}) {
    if (values.size() > 1 && values.size() != channels) {
      return Invalid(name, " has ", values.size(), " values; expected one, or one per channel (",
                     channels, ")");
    }
  }
  const bool quantised = IsInteger(port.type) && port.scale != 0;
  for (size_t channel = 0; channel < channels; ++channel) {
    const auto pick = [&](std::span<const float> values, double otherwise) {
      return values.empty() ? otherwise : values[channel % values.size()];
    };
    conversion.pad[channel] = static_cast<float>(pick(frame.pad, 0));
    if (IsInteger(port.type) && frame.mean.empty() && frame.scale.empty()) {
      conversion.bias[channel] = port.type == ElementType::kInt8 ? -128 : 0;
      continue;
    }
    double gain = pick(frame.scale, IsFloat(port.type) || quantised ? 1. / 255 : 1);
    if (quantised) gain /= port.scale;
    conversion.gain[channel] = static_cast<float>(gain);
    conversion.bias[channel] =
        static_cast<float>((quantised ? port.zero_point : 0) - pick(frame.mean, 0) * gain);
  }
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<CheckedFrame> CheckedFrame::Of(const FrameArgument& frame, const Port& port,
                                              std::span<const int64_t> shape) {
  NNMUX_RETURN_IF_ERROR(CheckChoices(frame));
  const Rectangle whole = {0, 0, frame.width, frame.height};
  CheckedFrame checked = {{.format = frame.format,
                           .width = frame.width,
                           .height = frame.height,
                           .matrix = frame.matrix,
                           .full_range = frame.range == FrameArgument::Range::kFull,
                           .source = frame.crop == Rectangle{} ? whole : frame.crop,
                           .type = port.type,
                           .bgr = frame.bgr}};
  FrameConversion& conversion = checked.conversion;
  NNMUX_RETURN_IF_ERROR(PlacePlanes(frame, checked));
  NNMUX_ASSIGN_OR_RETURN(conversion.picture, FindPicture(frame, port, shape));
  conversion.picture.Close(conversion.source.height, conversion.source.width);
  conversion.target = {0, 0, conversion.picture.width(), conversion.picture.height()};
  NNMUX_RETURN_IF_ERROR(SetNumbers(frame, port, conversion));
  NNMUX_RETURN_IF_ERROR(conversion.Check());
  ApplyFit(frame.fit, conversion);
  return checked;
}

}  // namespace nnmux
