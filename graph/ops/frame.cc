#include "graph/ops/frame.h"

#include <algorithm>
#include <cmath>

#include "graph/ops/families.h"
#include "graph/ops/strided_port.h"

namespace nnmux {
namespace {

constexpr size_t kPlaneFields = 3;

Ints ToInts(const Rectangle& area) { return {area.x, area.y, area.width, area.height}; }

Rectangle ToRectangle(Ints fields) {
  fields.resize(4);
  return {fields[0], fields[1], fields[2], fields[3]};
}

std::vector<float> ToFloats(const FrameConversion::PerChannel& values) {
  return {values.begin(), values.end()};
}

FrameConversion::PerChannel ToPerChannel(std::vector<float> values) {
  values.resize(kMostComponents);
  return {values[0], values[1], values[2], values[3]};
}

bool IsStoredDirectly(ElementType type) {
  return type == ElementType::kFloat32 || type == ElementType::kUint8 || type == ElementType::kInt8;
}

// Cast alone would truncate, and wrap around.
Value* AddRoundingInto(Builder& builder, Value* value, ElementType integers) {
  bool is_signed = false;
  VisitNativeType(integers, [&]<typename T>(T) { is_signed = std::is_signed_v<T>; });
  const float end = std::ldexp(1.F, static_cast<int>(8 * SizeOf(integers)) - (is_signed ? 1 : 0));
  return builder.Op("Clip", {builder.Op("Round", {value}),
                             builder.Scalar(ElementType::kFloat32, is_signed ? -end : 0),
                             builder.Scalar(ElementType::kFloat32, std::nextafter(end, 0.F))});
}

absl::Status CheckSize(std::string_view what, int64_t width, int64_t height) {
  if (std::min(width, height) >= 1 && std::max(width, height) <= kLongestFrameSide) {
    return absl::OkStatus();
  }
  return Invalid(what, " is ", width, "x", height, ", expected sides from 1 to ",
                 kLongestFrameSide);
}

absl::Status CheckInside(std::string_view what, const Rectangle& area, int64_t width,
                         int64_t height) {
  if (std::min(area.x, area.y) >= 0 && std::min(area.width, area.height) >= 1 &&
      area.width <= width - area.x && area.height <= height - area.y) {
    return absl::OkStatus();
  }
  return Invalid(what, " is ", area.width, "x", area.height, " at (", area.x, ", ", area.y,
                 "), expected at least one pixel, all inside ", width, "x", height);
}

absl::Status FrameType(Node& node) {
  for (size_t index = 0; index < node.inputs.size(); ++index) {
    NNMUX_RETURN_IF_ERROR(ExpectType(node, index, {ElementType::kUint8}));
  }
  node.output()->type = static_cast<ElementType>(node.attributes.Int("to"));
  if (IsStoredDirectly(node.output()->type)) return absl::OkStatus();
  return Invalid("attribute 'to' is not float32, uint8 or int8");
}

absl::Status FrameShape(Node& node) {
  const FrameConversion conversion = FrameConversion::Of(node);
  NNMUX_RETURN_IF_ERROR(conversion.Check());
  for (const FrameConversion::Plane& plane : conversion.planes) {
    const Value* input = node.input(static_cast<size_t>(plane.input));
    if (input == nullptr || input->count() < conversion.InputBytes(plane.input)) {
      return Invalid("a plane reaches outside input ", plane.input);
    }
  }
  node.output()->shape = conversion.picture.shape;
  return absl::OkStatus();
}

}  // namespace

FrameConversion FrameConversion::Of(const Node& node) {
  const Attributes& attributes = node.attributes;
  FrameConversion conversion = {
      .format = static_cast<PixelFormat>(attributes.Int("format")),
      .width = attributes.Int("width"),
      .height = attributes.Int("height"),
      .matrix = static_cast<ColorMatrix>(attributes.Int("matrix")),
      .full_range = attributes.Int("full_range") != 0,
      .source = ToRectangle(attributes.IntList("source")),
      .target = ToRectangle(attributes.IntList("target")),
      .type = static_cast<ElementType>(attributes.Int("to")),
      .picture = {attributes.IntList("shape"), attributes.Int("channels_last") != 0},
      .bgr = attributes.Int("bgr") != 0,
      .gain = ToPerChannel(attributes.FloatList("gain")),
      .bias = ToPerChannel(attributes.FloatList("bias")),
      .pad = ToPerChannel(attributes.FloatList("pad"))};
  const Ints planes = attributes.IntList("planes");
  for (size_t at = 0; at + kPlaneFields <= planes.size(); at += kPlaneFields) {
    conversion.planes.push_back({planes[at], planes[at + 1], planes[at + 2]});
  }
  return conversion;
}

absl::Status FrameConversion::Check() const {
  if (FindLayout(format) == nullptr || planes.size() != layout().planes.size()) {
    return Invalid("there is no format ", static_cast<int>(format), " with ", planes.size(),
                   " planes");
  }
  if (matrix < ColorMatrix::kBt601 || matrix > ColorMatrix::kBt2020) {
    return Invalid("the matrix is ", static_cast<int>(matrix), ", expected 0 to ",
                   static_cast<int>(ColorMatrix::kBt2020));
  }
  NNMUX_RETURN_IF_ERROR(CheckSize("the frame", width, height));
  for (size_t index = 0; index < planes.size(); ++index) {
    const Plane& plane = planes[index];
    const int64_t row_bytes = layout().planes[index].RowBytes(width);
    if (plane.stride < row_bytes) {
      return Invalid("plane ", index, " has a stride of ", plane.stride, ", but a row of ", width,
                     " pixels of ", layout().name, " needs ", row_bytes, " bytes there");
    }
  }
  for (const Plane& plane : planes) {
    if (plane.offset < 0 || InputBytes(plane.input) > kMaxTensorBytes) {
      return OverLimit("the planes' offsets and strides reach past ", kMaxTensorBytes, " bytes");
    }
  }
  NNMUX_RETURN_IF_ERROR(CheckInside("the crop", source, width, height));

  NNMUX_RETURN_IF_ERROR(CheckShape(type, picture.shape));
  if (!PictureShape::Find(picture.shape, picture.channels_last)) {
    return Invalid("the shape is ", ToString(picture.shape), ", expected ", kPictureShapes);
  }
  NNMUX_RETURN_IF_ERROR(CheckSize("the input", picture.width(), picture.height()));
  NNMUX_RETURN_IF_ERROR(CheckInside("the target", target, picture.width(), picture.height()));
  for (size_t channel = 0; channel < gain.size(); ++channel) {
    if (!std::isfinite(gain[channel]) || !std::isfinite(bias[channel])) {
      return Invalid("the mean and scale of channel ", channel, " do not give finite numbers");
    }
    if (!(pad[channel] >= 0 && pad[channel] <= 255)) {
      return Invalid("pad is ", pad[channel], ", expected 0 to 255");
    }
  }
  return absl::OkStatus();
}

int64_t FrameConversion::InputBytes(int64_t input) const {
  int64_t bytes = 0;
  for (size_t index = 0; index < planes.size(); ++index) {
    if (planes[index].input != input) continue;
    const PlaneLayout& plane = layout().planes[index];
    const int64_t last_row = SaturatingAdd(
        planes[index].offset, SaturatingMultiply(plane.Rows(height) - 1, planes[index].stride));
    bytes = std::max(bytes, SaturatingAdd(last_row, plane.RowBytes(width)));
  }
  return bytes;
}

Value* AddFrame(Builder& builder, Values inputs, const FrameConversion& conversion) {
  Ints planes;
  for (const FrameConversion::Plane& plane : conversion.planes) {
    planes.insert(planes.end(), {plane.input, plane.offset, plane.stride});
  }
  const ElementType stored =
      IsStoredDirectly(conversion.type) ? conversion.type : ElementType::kFloat32;
  Value* result = builder.Op(kFrame, std::move(inputs),
                             {{"format", static_cast<int64_t>(conversion.format)},
                              {"width", conversion.width},
                              {"height", conversion.height},
                              {"planes", planes},
                              {"matrix", static_cast<int64_t>(conversion.matrix)},
                              {"full_range", int64_t{conversion.full_range}},
                              {"source", ToInts(conversion.source)},
                              {"target", ToInts(conversion.target)},
                              {"to", static_cast<int64_t>(stored)},
                              {"shape", conversion.picture.shape},
                              {"channels_last", int64_t{conversion.picture.channels_last}},
                              {"bgr", int64_t{conversion.bgr}},
                              {"gain", ToFloats(conversion.gain)},
                              {"bias", ToFloats(conversion.bias)},
                              {"pad", ToFloats(conversion.pad)}});
  if (stored == conversion.type) return result;
  if (IsInteger(conversion.type)) result = AddRoundingInto(builder, result, conversion.type);
  return builder.Op("Cast", {result}, {{"to", static_cast<int64_t>(conversion.type)}});
}

void AddPortOperators(std::vector<Operator>& operators) {
  using enum AttributeKind;
  operators.push_back({.name = kFrame,
                       .inputs = {1, kMostPlanes},
                       .attributes = {{"format", kInt},
                                      {"width", kInt},
                                      {"height", kInt},
                                      {"planes", kInts},
                                      {"matrix", kInt},
                                      {"full_range", kInt},
                                      {"source", kInts},
                                      {"target", kInts},
                                      {"to", kInt},
                                      {"shape", kInts},
                                      {"channels_last", kInt},
                                      {"bgr", kInt},
                                      {"gain", kFloats},
                                      {"bias", kFloats},
                                      {"pad", kFloats}},
                       .infer_types = FrameType,
                       .infer_shapes = FrameShape});
  AddStridedPortOperator(operators);
}

}  // namespace nnmux
