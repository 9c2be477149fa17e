#include "graph/shape_rule.h"

#include <gtest/gtest.h>

#include <random>

#include "absl/strings/str_join.h"
#include "graph/plugin_node.h"

namespace nnmux {
namespace {

// The first output's shape, or the error.
std::string Apply(std::string_view text) {
  const Attributes attributes{{"k", 5},       {"sizes", Ints{7, 9}}, {"scale", 2.0F},
                              {"half", 0.5F}, {"mode", "edge"},      {"huge", INT64_MIN}};
  const absl::StatusOr<ShapeRule> rule = ShapeRule::Parse(text);
  if (!rule.ok()) return std::string(rule.status().message());
  if (!rule->HasShapeOf(0)) return "none";
  const absl::StatusOr<Shape> shape =
      rule->ShapeOf(0, std::vector<Shape>{{2, 3, 10, 20}, {4}}, attributes);
  return shape.ok() ? ToString(*shape) : std::string(shape.status().message());
}

TEST(ShapeRule, ComputesShapes) {
  const std::pair<const char*, const char*> cases[] = {
      {"input0", "[2,3,10,20]"},
      {"[]", "[]"},
      {" [ input0[0] , input1[-1],\n k, ] ", "[2,4,5]"},
      {"[input0[:2], input0[2:] * scale]", "[2,3,20,40]"},
      {"[input0[:-2], sizes]", "[2,3,7,9]"},
      {"input0[2:] + sizes - 1", "[16,28]"},
      {"input0[3:1]", "[]"},
      {"[1 + 2 * 3, (1 + 2) * 3, 10 - 3 - 2, 7 / 2, 7 % 4]", "[7,9,5,3,3]"},
      {"[-7 / 2 + 10, -7 % 4, ceil_div(7, 2), ceil_div(-7, 2) + 10, ceil_div(8, 2)]",
       "[6,1,4,7,4]"},
      {"[min(k, input0[1]), max(sizes, 8)]", "[3,8,9]"},
      {"[k or 1, pad or 1 * 2, pads or [3, 4]]", "[5,2,3,4]"},
      {"int64", "none"},
      {"", "none"}};
  for (const auto& [rule, shape] : cases) EXPECT_EQ(Apply(rule), shape) << rule;
}

TEST(ShapeRule, SaysWhatIsWrong) {
  const std::pair<std::string, const char*> cases[] = {
      {"[1, 2", "expected ',' or ']' at the end"},
      {"1, 2", "or ';' before the next output at ', 2'"},
      {"[1.5]", "a whole number"},
      {"[floor(k)]", "ceil_div, min and max"},
      {"k", "a list in square brackets"},
      {"input2", "no input2"},
      {"[input0[4]]", "has no item 4"},
      {"[k[0]]", "indexed like a list"},
      {"[x]", "no attribute 'x'"},
      {"[half]", "0.5, expected a whole number"},
      {"[mode]", "not a number"},
      {"input0 + sizes", "two lengths"},
      {"[k / 0]", "divided by zero"},
      {"[9223372036854775807 + 1]", "overflows"},
      {"[-huge]", "overflows"},
      {"[huge / -1]", "overflows"},
      {"[4294967296 * 4294967296]", "overflows"},
      {"[1 - k]", "-4"},
      {"[" + absl::StrJoin(std::vector<std::string>(17, "input0"), ",") + "]", "more than 64"},
      {std::string(100, '('), "less nesting"},
      {std::string(3000, ' '), "over the limit"}};
  for (const auto& [rule, error] : cases)
    EXPECT_NE(Apply(rule).find(error), std::string::npos) << rule << ": " << Apply(rule);
}

TEST(ShapeRule, GivesTypesToOutputs) {
  const ShapeRule rule = ShapeRule::Parse("input0; int64 [k]; bool").value();
  EXPECT_EQ(rule.TypeOf(0), ElementType::kUndefined);
  EXPECT_EQ(rule.TypeOf(1), ElementType::kInt64);
  EXPECT_EQ(rule.TypeOf(2), ElementType::kBool);
  EXPECT_TRUE(rule.HasShapeOf(1));
  EXPECT_FALSE(rule.HasShapeOf(2));
}

TEST(ShapeRule, AnswersAnyText) {
  const char* const tokens[] = {"[", "[", "]", "]",      "(", ")", ",",     ":",    ";",   "+",
                                "-", "*", "/", "input0", "%", "0", "sizes", "huge", "max", " or "};
  std::mt19937 random(1);
  int shapes = 0;
  for (int trial = 0; trial < 50'000; ++trial) {
    std::string text;
    for (size_t left = random() % 9; left > 0; --left) text += tokens[random() % std::size(tokens)];
    shapes += Apply(text).ends_with(']') ? 1 : 0;
  }
  EXPECT_GT(shapes, 100);
}

TEST(PluginNode, KeepsTheModelsAttributesApartFromItsOwn) {
  const PluginNode made{.package = "pack",
                        .op = "a::B",
                        .version = 3,
                        .attributes = {{"package", "other"}, {"k", 4}},
                        .declared_shapes = {Shape{2, 2}, Shape{-1}, std::nullopt},
                        .shape_rule = "[9]; [k]"};
  Graph graph;
  const Values outputs = {graph.AddValue(), graph.AddValue(), graph.AddValue()};
  PluginNode read = PluginNode::Of(*graph.Insert(made.ToSpec("n"), {}, outputs)).value();
  EXPECT_EQ(read.package, "pack");
  EXPECT_EQ(read.version, 3);
  EXPECT_EQ(read.attributes.String("package"), "other");
  EXPECT_EQ(read.declared_shapes, made.declared_shapes);
  EXPECT_TRUE(Cat(read.OutputShapes({}).status().message())
                  .ends_with(R"("a::B" = "[2, 2]; [input0[0]]; input0")"));
  read.declared_shapes.pop_back();
  EXPECT_EQ(read.OutputShapes({}).value(), (std::vector<Shape>{{2, 2}, {4}}));
}

}  // namespace
}  // namespace nnmux
