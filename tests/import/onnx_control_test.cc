#include "tests/import/onnx_models.h"

namespace nnmux::testing {
namespace {

using enum ElementType;

Tensor Truth(bool truth) { return Tensor::Scalar(kBool, truth ? 1 : 0); }

std::string If(const std::string& output, const std::string& then_branch,
               const std::string& else_branch) {
  return OnnxNode(
      "If", {"c"}, {output},
      GraphAttribute("then_branch", then_branch) + GraphAttribute("else_branch", else_branch));
}

TEST(OnnxIf, CapturesValuesAtAnyDepthAndCopiesConstants) {
  const std::string inner =
      If("i", OnnxNode("Mul", {"late", "w"}, {"p"}) + OnnxOutput("p"), OnnxOutput("w"));
  const std::string model =
      XToY(OnnxInput("c", kBool) + OnnxInitializer("w", FloatList({10})) +
           If("y", inner + OnnxOutput("i"), OnnxOutput("x")) + OnnxNode("Neg", {"x"}, {"late"}));
  EXPECT_EQ(Import(model).value().graph.last()->inputs.size(), 4);  // c, then c, late and x.
  EXPECT_TRUE(Gives(RunModel(model, {FloatList({2}), Truth(true)}), {FloatList({-20})}));
  EXPECT_TRUE(Gives(RunModel(model, {FloatList({2}), Truth(false)}), {FloatList({2})}));
}

TEST(OnnxIf, OneBranchMayShadowWhatTheOtherCaptures) {
  const std::string model =
      XToY(OnnxInput("c", kBool) + OnnxNode("Neg", {"x"}, {"n"}) +
           If("y", OnnxNode("Add", {"x", "x"}, {"n"}) + OnnxOutput("n"), OnnxOutput("n")));
  EXPECT_TRUE(Gives(RunModel(model, {FloatList({2}), Truth(true)}), {FloatList({4})}));
  EXPECT_TRUE(Gives(RunModel(model, {FloatList({2}), Truth(false)}), {FloatList({-2})}));
}

TEST(OnnxIf, ErrorsGiveThePathToTheNode) {
  const auto model = [](const std::string& branch) {
    return XToY(OnnxInput("c", kBool) + If("y", OnnxOutput("x"), branch));
  };
  EXPECT_TRUE(FailsWith(model(OnnxNode("Add", {"x"}, {"s"}) + OnnxOutput("s")), kInvalid,
                        "node 'y' (If): else_branch: node 's' (Add)"));
  EXPECT_TRUE(FailsWith(model(OnnxOutput("nothing")), kInvalid, "'nothing' is not defined"));
  EXPECT_TRUE(FailsWith(model(OnnxOutput("y")), kInvalid, "cycle"));
  EXPECT_TRUE(FailsWith(XToY(OnnxNode("If", {"x"}, {"y"})), kInvalid, "'then_branch' is missing"));
}

// Adds the captured x to a sum, while the sum is below 5, and collects each one.
std::string Summing(const std::string& trips, const std::string& condition) {
  const std::string body = OnnxInput("i", kInt64) + OnnxInput("go", kBool) +
                           OnnxInput("sum", kFloat32) + OnnxNode("Add", {"sum", "x"}, {"next"}) +
                           OnnxNode("Less", {"next", "five"}, {"more"}) + OnnxOutput("more") +
                           OnnxOutput("next") + OnnxOutput("next");
  return XToY(OnnxInitializer("five", Tensor::Scalar(5.0F)) + OnnxInitializer("yes", Truth(true)) +
              OnnxInitializer("two", Tensor::Scalar<int64_t>(2)) +
              OnnxNode("Loop", {trips, condition, "x"}, {"", "y"}, GraphAttribute("body", body)));
}

TEST(OnnxLoop, SuppliesAnAbsentTripCountOrCondition) {
  const Tensors one = {Tensor::Scalar(1.0F)};
  EXPECT_TRUE(Gives(RunModel(Summing("two", "yes"), one), {FloatList({2, 3})}));
  EXPECT_TRUE(Gives(RunModel(Summing("two", ""), one), {FloatList({2, 3})}));
  EXPECT_TRUE(Gives(RunModel(Summing("", "yes"), one), {FloatList({2, 3, 4, 5})}));
}

TEST(OnnxLoop, RefusesABodyWithOtherInputs) {
  const std::string body = GraphAttribute("body", OnnxInput("i", kInt64) + OnnxOutput("x"));
  EXPECT_TRUE(FailsWith(XToY(OnnxNode("Loop", {"", "", "x"}, {"y"}, body)), kInvalid,
                        "body: has 1 inputs, expected 3"));
}

TEST(OnnxScan, FollowsAxesAndDirections) {
  const auto run = [](const std::string& attributes) {
    const std::string body = OnnxInput("sum", kFloat32) + OnnxInput("row", kFloat32) +
                             OnnxNode("Add", {"sum", "row"}, {"next"}) + OnnxOutput("next") +
                             OnnxOutput("next", kFloat32, "2");
    const std::string fields = GraphAttribute("body", body) +
                               "attribute: [{ name: 'num_scan_inputs' i: 1 }" + attributes + "]";
    return RunModel(XToY(OnnxInitializer("zeros", FloatList({0, 0})) +
                         OnnxNode("Scan", {"zeros", "x"}, {"", "y"}, fields)),
                    {Tensor::Of<float>({2, 2}, {1, 2, 10, 20})});
  };
  const auto matrix = [](const std::vector<float>& values) {
    return Tensors{Tensor::Of({2, 2}, values)};
  };
  EXPECT_TRUE(Gives(run(""), matrix({1, 2, 11, 22})));
  EXPECT_TRUE(Gives(run(", { name: 'scan_input_directions' ints: 1 }"), matrix({10, 20, 11, 22})));
  EXPECT_TRUE(Gives(run(", { name: 'scan_output_directions' ints: 1 }"), matrix({11, 22, 1, 2})));
  EXPECT_TRUE(Gives(run(", { name: 'scan_input_axes' ints: -1 }"), matrix({1, 10, 3, 30})));
  EXPECT_TRUE(Gives(run(", { name: 'scan_output_axes' ints: 1 }"), matrix({1, 11, 2, 22})));
  EXPECT_TRUE(IsRefused(run(", { name: 'scan_input_axes' ints: [0, 0] }"), "has 2 entries"));
}

}  // namespace
}  // namespace nnmux::testing
