#include "graph/ops/sampling.h"

#include "graph/ops/choice.h"

namespace nnmux {
namespace {

using enum ElementType;

void LowerGridSample(Builder& /*builder*/, Draft& draft) {
  // The names before opset 20.
  if (draft.attributes.String("mode") == "bilinear") draft.attributes.Set("mode", "linear");
  if (draft.attributes.String("mode") == "bicubic") draft.attributes.Set("mode", "cubic");
}

absl::Status GridSampleTypes(Node& node) {
  NNMUX_RETURN_IF_ERROR(ExpectType(node, 1, {kFloat32, kFloat64, kFloat16, kBfloat16}));
  node.output()->type = node.input(0)->type;
  return ReadGridSampleOptions(node.attributes).status();
}

absl::Status GridSampleShapes(Node& node) {
  const Shape& image = node.input_shape(0);
  const Shape& grid = node.input_shape(1);
  if (image.size() < 3 || grid.size() != image.size() || grid[0] != image[0] ||
      grid.back() != std::ssize(image) - 2) {
    return Invalid("inputs 'X' and 'grid' are ", ToString(image), " and ", ToString(grid),
                   ", expected [N,C,r extents] and [N,r extents,r]");
  }
  if (image.size() - 2 > GridSampleOptions::kMostAxes) {
    return Unsupported("input 'X' is ", ToString(image), ", expected at most ",
                       GridSampleOptions::kMostAxes, " spatial axes");
  }
  Shape shape = {image[0], image[1]};
  shape.insert(shape.end(), grid.begin() + 1, grid.end() - 1);
  node.output()->shape = std::move(shape);
  return absl::OkStatus();
}

void LowerRoiAlign(Builder& /*builder*/, Draft& draft) {
  if (draft.version < 16 && !draft.attributes.Has("coordinate_transformation_mode")) {
    draft.attributes.Set("coordinate_transformation_mode", "output_half_pixel");
  }
}

absl::Status RoiAlignTypes(Node& node) {
  NNMUX_RETURN_IF_ERROR(ExpectType(node, 1, {node.input(0)->type}));
  NNMUX_RETURN_IF_ERROR(ExpectType(node, 2, {kInt64}));
  node.output()->type = node.input(0)->type;
  return ReadRoiAlignOptions(node.attributes).status();
}

absl::Status RoiAlignShapes(Node& node) {
  const Shape& image = node.input_shape(0);
  const Shape& indices = node.input_shape(2);
  if (image.size() != 4 || indices.size() != 1 || node.input_shape(1) != Shape{indices[0], 4}) {
    return Invalid("inputs are ", ToString(image), ", ", ToString(node.input_shape(1)), " and ",
                   ToString(indices), ", expected [N,C,H,W], [boxes,4] and [boxes]");
  }
  node.output()->shape = Shape{indices[0], image[1], node.attributes.Int("output_height", 1),
                               node.attributes.Int("output_width", 1)};
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<GridSampleOptions> ReadGridSampleOptions(const Attributes& attributes) {
  GridSampleOptions options{.align_corners = attributes.Int("align_corners") != 0};
  const auto filter =
      ReadChoice<GridSampleOptions::Filter>(attributes, "mode", {"linear", "nearest", "cubic"});
  const auto padding = ReadChoice<GridSampleOptions::Padding>(attributes, "padding_mode",
                                                              {"zeros", "border", "reflection"});
  NNMUX_ASSIGN_OR_RETURN(options.filter, filter);
  NNMUX_ASSIGN_OR_RETURN(options.padding, padding);
  return options;
}

absl::StatusOr<RoiAlignOptions> ReadRoiAlignOptions(const Attributes& attributes) {
  RoiAlignOptions options{.sampling_ratio = attributes.Int("sampling_ratio"),
                          .spatial_scale = attributes.Float("spatial_scale", 1)};
  if (options.sampling_ratio < 0 || options.sampling_ratio > RoiAlignOptions::kMostSamples) {
    return Invalid("attribute 'sampling_ratio' is ", options.sampling_ratio, ", expected 0 to ",
                   RoiAlignOptions::kMostSamples);
  }
  const auto pooling = ReadChoice<RoiAlignOptions::Pooling>(attributes, "mode", {"avg", "max"});
  const auto coordinates = ReadChoice<RoiAlignOptions::Coordinates>(
      attributes, "coordinate_transformation_mode", {"half_pixel", "output_half_pixel"});
  NNMUX_ASSIGN_OR_RETURN(options.pooling, pooling);
  NNMUX_ASSIGN_OR_RETURN(options.coordinates, coordinates);
  return options;
}

void AddSamplingOperators(std::vector<Operator>& operators) {
  operators.push_back({.name = "GridSample",
                       .since = 16,
                       .inputs = {2},
                       .attributes = {{"align_corners", AttributeKind::kInt},
                                      {"mode", AttributeKind::kString},
                                      {"padding_mode", AttributeKind::kString}},
                       .lower = LowerGridSample,
                       .infer_types = GridSampleTypes,
                       .infer_shapes = GridSampleShapes});
  operators.push_back({.name = "RoiAlign",
                       .since = 10,
                       .inputs = {3},
                       .attributes = {{"coordinate_transformation_mode", AttributeKind::kString},
                                      {"mode", AttributeKind::kString},
                                      {"output_height", AttributeKind::kInt},
                                      {"output_width", AttributeKind::kInt},
                                      {"sampling_ratio", AttributeKind::kInt},
                                      {"spatial_scale", AttributeKind::kFloat}},
                       .lower = LowerRoiAlign,
                       .infer_types = RoiAlignTypes,
                       .infer_shapes = RoiAlignShapes});
}

}  // namespace nnmux
