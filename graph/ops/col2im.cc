#include "graph/ops/col2im.h"

#include "base/checked.h"
#include "graph/ops/movement.h"

namespace nnmux {
namespace {

absl::Status Col2ImShape(Node& node) {
  NNMUX_ASSIGN_OR_RETURN(const Window window, Col2ImWindow(node));
  int64_t taps = 1;
  int64_t patches = 1;
  for (const WindowAxis& axis : window) {
    taps = SaturatingMultiply(taps, axis.kernel);
    patches = SaturatingMultiply(patches, axis.output);
  }
  const Shape& input = node.input_shape(0);
  if (input.size() != 3 || input[1] % taps != 0 || input[2] != patches) {
    return Invalid("the input is ", ToString(input), ", expected [N,C*", taps, ",", patches, "]");
  }
  Shape& shape = node.output()->shape.emplace(Shape{input[0], input[1] / taps});
  for (const WindowAxis& axis : window) shape.push_back(axis.input);
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<Window> Col2ImWindow(const Node& node) {
  NNMUX_ASSIGN_OR_RETURN(const Shape image, ListInput(node, 1, "image_shape", kMaxRank - 2));
  NNMUX_ASSIGN_OR_RETURN(const Shape block, ListInput(node, 2, "block_shape"));
  if (image.empty()) return Invalid("image_shape is empty, expected one extent or more");
  NNMUX_RETURN_IF_ERROR(CheckShape(node.output()->type, image));
  return ResolveWindow(node.attributes, image, block);
}

void AddCol2ImOperator(std::vector<Operator>& operators) {
  using enum AttributeKind;
  operators.push_back({.name = "Col2Im",
                       .inputs = {3},
                       .attributes = {{"dilations", kInts}, {"pads", kInts}, {"strides", kInts}},
                       .control_inputs = {1, 2},
                       .infer_types = DataAndIndexTypes,
                       .infer_shapes = Col2ImShape});
}

}  // namespace nnmux
