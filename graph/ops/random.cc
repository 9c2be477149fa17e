#include "graph/ops/random.h"

#include "graph/builder.h"
#include "graph/ops/math.h"

namespace nnmux {
namespace {

using enum AttributeKind;
constexpr ElementType kFloat32 = ElementType::kFloat32;
constexpr ElementType kFloat64 = ElementType::kFloat64;

void LowerRandom(Builder& builder, Draft& draft) {
  const Attributes& given = draft.attributes;
  Value* like = draft.input(0);
  const int64_t number = given.Int("dtype", static_cast<int64_t>(like ? like->type : kFloat32));
  const std::optional<ElementType> type = ElementTypeFromNumber(number);
  if (!type || !IsFloat(*type)) {
    return builder.Fail(Invalid("dtype is ", number, ", expected a float type"));
  }
  Attributes attributes{{"dtype", static_cast<int64_t>(*type == kFloat64 ? kFloat64 : kFloat32)}};
  if (given.Has("seed")) attributes.Set("seed", given.Float("seed", 0));
  if (draft.op.starts_with("RandomNormal")) {
    attributes.Set("normal", 1);
    attributes.Set("offset", given.Float("mean", 0));
    attributes.Set("scale", given.Float("scale", 1));
  } else {
    attributes.Set("offset", given.Float("low", 0));
    attributes.Set("scale", given.Float("high", 1) - given.Float("low", 0));
  }
  Value* shape = like ? builder.Op("Shape", {like}) : builder.Int64s(given.IntList("shape"));
  draft.results = {CastTo(builder, builder.Op(kRandom, {shape}, std::move(attributes)), *type)};
}

absl::Status RandomTypes(Node& node) {
  const int64_t number = node.attributes.Int("dtype");
  const std::optional<ElementType> type = ElementTypeFromNumber(number);
  if (type != kFloat32 && type != kFloat64) {
    return Invalid("dtype is ", number, ", expected float32 or float64");
  }
  node.output()->type = *type;
  return ExpectType(node, 0, {ElementType::kInt64});
}

absl::Status RandomShape(Node& node) {
  node.output()->shape = node.constant(0)->ToInts();
  return absl::OkStatus();
}

}  // namespace

void AddRandomOperators(std::vector<Operator>& operators) {
  const auto add = [&](std::string_view name, std::string_view like_name, std::string_view first,
                       std::string_view second) {
    Operator op{
        .name = like_name,
        .attributes = {{"dtype", kInt}, {"seed", kFloat}, {first, kFloat}, {second, kFloat}},
        .lower = LowerRandom};
    operators.push_back(op);
    op.name = name;
    op.inputs = {0};
    op.attributes.push_back({"shape", kInts, true});
    operators.push_back(op);
  };
  add("RandomNormal", "RandomNormalLike", "mean", "scale");
  add("RandomUniform", "RandomUniformLike", "low", "high");
  operators.push_back({.name = kRandom,
                       .attributes = {{"dtype", kInt, true},
                                      {"seed", kFloat},
                                      {"normal", kInt},
                                      {"offset", kFloat},
                                      {"scale", kFloat}},
                       .control_inputs = {0},
                       .infer_types = RandomTypes,
                       .infer_shapes = RandomShape});
}

}  // namespace nnmux
