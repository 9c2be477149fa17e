#include "graph/ops/resize.h"

#include <algorithm>
#include <cmath>

#include "graph/builder.h"
#include "graph/ops/choice.h"
#include "graph/ops/movement.h"

namespace nnmux {
namespace {

using enum ElementType;
using Axes = std::vector<ResizeAxis*>;

enum Input : size_t { kImage, kRoi, kScales, kSizes };

// Saturates at an extent that CheckShape() refuses.
int64_t FloorToExtent(double extent) {
  return static_cast<int64_t>(std::min(extent, 2.0 * kMaxTensorBytes));
}

absl::Status ExpectCount(const Tensor* list, std::string_view name, size_t count) {
  const int64_t actual = list != nullptr ? list->count() : 0;
  if (actual == static_cast<int64_t>(count)) return absl::OkStatus();
  return Invalid("input '", name, "' has ", actual, " values, expected ", count);
}

// The axes that roi, scales and sizes speak of.
absl::StatusOr<Axes> SelectAxes(const Node& node, std::vector<ResizeAxis>& all) {
  NNMUX_ASSIGN_OR_RETURN(const Ints listed,
                         DistinctAxes(node.attributes.IntList("axes"), all.size()));
  Axes axes;
  for (const int64_t axis : listed.empty() ? AllAxes(all.size()) : listed)
    axes.push_back(&all[axis]);
  return axes;
}

absl::Status ApplyScales(const Tensor& scales, const Axes& axes) {
  NNMUX_RETURN_IF_ERROR(ExpectCount(&scales, "scales", axes.size()));
  for (int64_t index = 0; index < scales.count(); ++index) {
    const float scale = scales.data<float>()[index];
    if (!std::isfinite(scale) || scale <= 0) {
      return Invalid("input 'scales' holds ", scale, ", expected a positive number");
    }
    ResizeAxis& axis = *axes[index];
    axis.scale = scale;
    // The product is rounded to float, so that 10 times 0.7f is 7.
    if (scale != 1) axis.output = FloorToExtent(static_cast<float>(axis.input) * scale);
  }
  return absl::OkStatus();
}

absl::Status ApplySizes(const Tensor& sizes, ResizeOptions::Aspect aspect, const Axes& axes) {
  NNMUX_RETURN_IF_ERROR(ExpectCount(&sizes, "sizes", axes.size()));
  std::vector<double> scales;
  for (int64_t index = 0; index < sizes.count(); ++index) {
    ResizeAxis& axis = *axes[index];
    axis.output = sizes.data<int64_t>()[index];
    if (axis.output < 0 || (axis.input == 0 && axis.output != 0)) {
      return Invalid("input 'sizes' holds ", axis.output, " for an extent of ", axis.input,
                     ", expected ", axis.input == 0 ? "0" : "0 or more");
    }
    if (axis.input == 0) continue;
    axis.scale = static_cast<double>(axis.output) / static_cast<double>(axis.input);
    scales.push_back(axis.scale);
  }
  if (aspect == ResizeOptions::Aspect::kStretch || scales.empty()) return absl::OkStatus();
  const auto [least, most] = std::ranges::minmax(scales);
  for (ResizeAxis* axis : axes) {
    axis->scale = aspect == ResizeOptions::Aspect::kNotLarger ? least : most;
    axis->output = FloorToExtent(axis->scale * static_cast<double>(axis->input) + 0.5);
  }
  return absl::OkStatus();
}

absl::Status ApplyCrop(const Tensor* roi, const Axes& axes) {
  NNMUX_RETURN_IF_ERROR(ExpectCount(roi, "roi", 2 * axes.size()));
  for (int64_t index = 0; index < std::ssize(axes); ++index) {
    axes[index]->crop_begin = roi->DoubleAt(index);
    axes[index]->crop_end = roi->DoubleAt(std::ssize(axes) + index);
  }
  return absl::OkStatus();
}

absl::Status ResizeTypes(Node& node) {
  NNMUX_RETURN_IF_ERROR(ExpectType(node, kRoi, {kFloat32, kFloat64, kFloat16}));
  NNMUX_RETURN_IF_ERROR(ExpectType(node, kScales, {kFloat32}));
  NNMUX_RETURN_IF_ERROR(ExpectType(node, kSizes, {kInt64}));
  node.output()->type = node.input(kImage)->type;
  return ReadResizeOptions(node.attributes).status();
}

absl::Status ResizeShapes(Node& node) {
  NNMUX_ASSIGN_OR_RETURN(const std::vector<ResizeAxis> axes, ResolveResize(node));
  Shape shape;
  for (const ResizeAxis& axis : axes) shape.push_back(axis.output);
  node.output()->shape = std::move(shape);
  return absl::OkStatus();
}

// What Upsample and the first Resize did.
Value* ScaleAsymmetrically(Builder& builder, Value* image, Value* scales, std::string_view mode,
                           std::string_view rounding) {
  return builder.Op("Resize", {image, nullptr, scales},
                    {{"mode", std::string(mode)},
                     {"nearest_mode", std::string(rounding)},
                     {"coordinate_transformation_mode", "asymmetric"}});
}

void LowerUpsample(Builder& builder, Draft& draft) {
  Value* scales = draft.version >= 9
                      ? draft.input(1)
                      : builder.Constant(Tensor::Vector(draft.attributes.FloatList("scales")));
  const std::string_view mode = draft.attributes.String("mode", "nearest");
  draft.results = {ScaleAsymmetrically(builder, draft.input(0), scales, mode, "floor")};
}

void LowerResize(Builder& builder, Draft& draft) {
  if (draft.version >= 11) {
    // As a control input, an unused roi would still split the plan.
    if (draft.input(kRoi) != nullptr &&
        draft.attributes.String("coordinate_transformation_mode") != "tf_crop_and_resize") {
      draft.inputs[kRoi] = nullptr;
    }
    return;
  }
  Value* image = draft.input(0);
  Value* scales = draft.input(1);
  if (scales == nullptr) return builder.Fail(Invalid("input 'scales' is missing"));
  const std::string_view mode = draft.attributes.String("mode", "nearest");
  const auto none_below_one = [](const std::vector<float>& values) {
    return std::ranges::none_of(values, [](float value) { return value < 1; });
  };
  // Opset 10's nearest neighbour rounds up on the axes that shrink, and down on those that grow.
  const bool known = scales->constant && std::cmp_less_equal(scales->count(), kMaxRank);
  if (mode == "nearest" && !(known && none_below_one(scales->constant->ToFloats()))) {
    Value* one = builder.Scalar(kFloat32, 1);
    image = ScaleAsymmetrically(builder, image, builder.Op("Min", {scales, one}), mode, "ceil");
    scales = builder.Op("Max", {scales, one});
  }
  draft.results = {ScaleAsymmetrically(builder, image, scales, mode, "floor")};
}

}  // namespace

absl::StatusOr<ResizeOptions> ReadResizeOptions(const Attributes& attributes) {
  ResizeOptions options{.antialias = attributes.Int("antialias") != 0,
                        .exclude_outside = attributes.Int("exclude_outside") != 0,
                        .cubic_coefficient = attributes.Float("cubic_coeff_a", -0.75F),
                        .extrapolation_value = attributes.Float("extrapolation_value")};
  NNMUX_ASSIGN_OR_RETURN(options.filter, ReadChoice<ResizeOptions::Filter>(
                                             attributes, "mode", {"nearest", "linear", "cubic"}));
  const auto coordinates = ReadChoice<ResizeOptions::Coordinates>(
      attributes, "coordinate_transformation_mode",
      {"half_pixel", "half_pixel_symmetric", "pytorch_half_pixel", "align_corners", "asymmetric",
       "tf_half_pixel_for_nn", "tf_crop_and_resize"});
  const auto rounding = ReadChoice<ResizeOptions::Rounding>(
      attributes, "nearest_mode", {"round_prefer_floor", "round_prefer_ceil", "floor", "ceil"});
  const auto aspect = ReadChoice<ResizeOptions::Aspect>(attributes, "keep_aspect_ratio_policy",
                                                        {"stretch", "not_larger", "not_smaller"});
  NNMUX_ASSIGN_OR_RETURN(options.coordinates, coordinates);
  NNMUX_ASSIGN_OR_RETURN(options.rounding, rounding);
  NNMUX_ASSIGN_OR_RETURN(options.aspect, aspect);
  return options;
}

absl::StatusOr<std::vector<ResizeAxis>> ResolveResize(const Node& node) {
  NNMUX_ASSIGN_OR_RETURN(const ResizeOptions options, ReadResizeOptions(node.attributes));
  std::vector<ResizeAxis> all;
  for (const int64_t extent : node.input_shape(kImage)) all.push_back({extent, extent});
  NNMUX_ASSIGN_OR_RETURN(const Axes axes, SelectAxes(node, all));

  // An empty tensor stands for an input that is left out.
  const auto given = [&](Input input) {
    return node.constant(input) != nullptr && node.constant(input)->count() > 0;
  };
  if (given(kScales) == given(kSizes)) {
    return Invalid("has ", given(kScales) ? "both" : "neither",
                   " of inputs 'scales' and 'sizes', expected one");
  }
  NNMUX_RETURN_IF_ERROR(given(kScales) ? ApplyScales(*node.constant(kScales), axes)
                                       : ApplySizes(*node.constant(kSizes), options.aspect, axes));
  if (options.coordinates == ResizeOptions::Coordinates::kCrop) {
    NNMUX_RETURN_IF_ERROR(ApplyCrop(node.constant(kRoi), axes));
  }
  return all;
}

void AddResizeOperators(std::vector<Operator>& operators) {
  operators.push_back({.name = "Resize",
                       .since = 10,
                       .inputs = {1, 4},
                       .attributes = {{"antialias", AttributeKind::kInt},
                                      {"axes", AttributeKind::kInts},
                                      {"coordinate_transformation_mode", AttributeKind::kString},
                                      {"cubic_coeff_a", AttributeKind::kFloat},
                                      {"exclude_outside", AttributeKind::kInt},
                                      {"extrapolation_value", AttributeKind::kFloat},
                                      {"keep_aspect_ratio_policy", AttributeKind::kString},
                                      {"mode", AttributeKind::kString},
                                      {"nearest_mode", AttributeKind::kString}},
                       .control_inputs = {kRoi, kScales, kSizes},
                       .lower = LowerResize,
                       .infer_types = ResizeTypes,
                       .infer_shapes = ResizeShapes});
  operators.push_back(
      {.name = "Upsample",
       .since = 7,
       .inputs = {1, 2},
       .attributes = {{"mode", AttributeKind::kString}, {"scales", AttributeKind::kFloats}},
       .lower = LowerUpsample});
}

}  // namespace nnmux
