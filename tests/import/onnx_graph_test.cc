#include "tests/import/onnx_models.h"

namespace nnmux::testing {
namespace {

using enum ElementType;

std::string Negation() { return OnnxNode("Neg", {"x"}, {"y"}); }

TEST(OnnxGraph, KeepsDeclarationsAndSetsOnlyWhollyFixedShapes) {
  const auto model = Import(OnnxModel(
      OnnxInput("x", kFloat32, "batch,3,-1") + OnnxInput("fixed", kInt8, "0,2") +
          OnnxInput("scalar", kBool, "") + OnnxInput("open", kInt64) + Negation() + OnnxOutput("y"),
      21, "metadata_props { key: 'k' value: 'v' }"));
  ASSERT_EQ(model.status(), absl::OkStatus());
  const std::vector<Dimension> dimensions = model->inputs[0].dimensions.value();
  EXPECT_EQ(dimensions[0].name, "batch");
  EXPECT_EQ(dimensions[1].extent, 3);
  EXPECT_EQ(dimensions[2].extent, Dimension::kDynamic);
  EXPECT_FALSE(model->graph.inputs()[0]->shape);
  EXPECT_EQ(model->graph.inputs()[1]->shape, (Shape{0, 2}));
  EXPECT_EQ(model->graph.inputs()[2]->shape, Shape{});
  EXPECT_FALSE(model->inputs[3].dimensions);
  EXPECT_EQ(model->outputs[0].type, kFloat32);
  EXPECT_EQ(model->metadata.at(0).second, "v");
}

TEST(OnnxGraph, InitializersListedAsInputsAreConstants) {
  const std::string model = XToY(OnnxInput("w", kFloat32) + OnnxInitializer("w", FloatList({2})) +
                                 OnnxNode("Mul", {"x", "w"}, {"y"}));
  EXPECT_EQ(Import(model).value().inputs.size(), 1);
  EXPECT_TRUE(Gives(RunModel(model, {FloatList({3})}), {FloatList({6})}));
}

TEST(OnnxGraph, LeavesOutOptionalInputsAndOutputs) {
  const std::string model = XToY(
      OnnxInitializer("most", Tensor::Scalar(1.0F)) + OnnxNode("Clip", {"x", "", "most"}, {"c"}) +
      OnnxNode("MaxPool", {"c"}, {"y", ""}, "attribute { name: 'kernel_shape' ints: 1 }"));
  EXPECT_EQ(Import(model).value().graph.last()->outputs.size(), 1);
  EXPECT_TRUE(Gives(RunModel(model, {Tensor::Of<float>({1, 1, 2}, {-5, 5})}),
                    {Tensor::Of<float>({1, 1, 2}, {-5, 1})}));
}

TEST(OnnxGraph, SortsNodesHoweverLongTheChain) {
  constexpr int kLength = 20001;
  std::string nodes = OnnxNode("Neg", {"v1"}, {"y"});
  for (int at = 1; at < kLength; ++at) {
    nodes += OnnxNode("Neg", {at + 1 < kLength ? Cat("v", at + 1) : "x"}, {Cat("v", at)});
  }
  const Model model = Import(XToY(nodes)).value();
  EXPECT_EQ(model.graph.Nodes().size(), kLength);
  EXPECT_EQ(model.graph.first()->inputs, model.graph.inputs());
  EXPECT_EQ(model.graph.last()->name, "y");
}

TEST(OnnxGraph, RefusesBrokenWiring) {
  EXPECT_TRUE(FailsWith(XToY(OnnxNode("Neg", {"z"}, {"y"}, "name: 'n'")), kInvalid,
                        "node 'n' (Neg): 'z' is not defined"));
  EXPECT_TRUE(FailsWith(XToY(Negation() + Negation()), kInvalid, "'y' is defined twice"));
  EXPECT_TRUE(FailsWith(XToY(OnnxInput("x", kInt8)), kInvalid, "'x' is defined twice"));
  EXPECT_TRUE(FailsWith(XToY(OnnxNode("Neg", {"z"}, {"y"}) + OnnxNode("Neg", {"y"}, {"z"})),
                        kInvalid, "cycle"));
  EXPECT_TRUE(FailsWith(XToY(""), kInvalid, "output 'y' is not defined"));
  EXPECT_TRUE(FailsWith(XToY(Negation() + OnnxNode("Abs", {"x"}, {})), kInvalid, "'#1' (Abs)"));
  EXPECT_TRUE(FailsWith(OnnxModel(OnnxInput("x", kFloat32)), kInvalid, "no outputs"));
  EXPECT_TRUE(FailsWith(OnnxModel(OnnxInput("x", kFloat32) + OnnxOutput("x", kInt8)), kInvalid,
                        "output 'x': is declared as int8 but computed as float32"));
}

TEST(OnnxGraph, RefusesBadAttributes) {
  const auto model = [](const std::string& attributes) {
    return XToY(OnnxNode("Softmax", {"x"}, {"y"}, "attribute: [" + attributes + "]"));
  };
  EXPECT_TRUE(FailsWith(model("{ name: 'axis' i: 0 }, { name: 'axis' i: 0 }"), kInvalid,
                        "node 'y' (Softmax): attribute 'axis': is given twice"));
  EXPECT_TRUE(FailsWith(model("{ name: 'axis' f: 0 }"), kInvalid, "'axis' is a float"));
  EXPECT_TRUE(FailsWith(model("{ name: 'axis' }"), kInvalid, "'axis': has no type"));
  EXPECT_TRUE(FailsWith(model("{ name: 'axis' type: TENSORS }"), kUnsupported, "TENSORS"));
}

TEST(OnnxGraph, RefusesWhatIsNotANumericTensor) {
  for (const std::string kind : {"sequence", "map", "optional"}) {
    EXPECT_TRUE(FailsWith(XToY(Cat("input { name: 's' type { ", kind, "_type: '' } }")),
                          kUnsupported, "input 's': " + kind));
  }
  EXPECT_TRUE(FailsWith(XToY(OnnxInput("s", kString)), kUnsupported, "input 's': string"));
  EXPECT_TRUE(FailsWith(XToY(OnnxInput("s", kUndefined)), kInvalid, "no element type"));
}

TEST(OnnxGraph, ChecksOpsetsAndDomains) {
  EXPECT_TRUE(Import(XToY(Negation(), "", kNewestOpset)).ok());
  EXPECT_TRUE(Import(XToY(OnnxNode("Neg", {"x"}, {"y"}, "domain: 'ai.onnx'"))).ok());
  EXPECT_TRUE(FailsWith(XToY(Negation(), "", kNewestOpset + 1), kUnsupported,
                        Cat("opset ", kNewestOpset + 1)));
  EXPECT_TRUE(FailsWith(XToY(OnnxNode("Neg", {"x"}, {"y"}, "domain: 'other'")), kUnsupported,
                        "no version of the domain 'other'"));
  const std::string ours = "opset_import { domain: 'nnmux' version: 1 }";
  EXPECT_TRUE(FailsWith(XToY(OnnxNode("Conv", {"x"}, {"y"}, "domain: 'nnmux'"), ours), kInvalid,
                        "reserved"));
  EXPECT_TRUE(FailsWith(XToY(OnnxNode("nnmux::Conv", {"x"}, {"y"})), kInvalid, "without '::'"));
}

TEST(OnnxGraph, GemmTakesAnyRankFromOpset29) {
  const auto model = [](int opset) {
    return OnnxModel(OnnxInput("x", kFloat32, "1,2,1") + OnnxInitializer("c", FloatList({5})) +
                         OnnxInitializer("w", Tensor::Of<float>({1, 2}, {1, 10})) +
                         OnnxNode("Gemm", {"x", "w", "c"}, {"y"},
                                  "attribute: [{ name: 'transA' i: 1 }, { name: 'transB' i: 1 },"
                                  "{ name: 'beta' f: 20 }]") +
                         OnnxOutput("y"),
                     opset);
  };
  EXPECT_TRUE(Gives(RunModel(model(29), {Tensor::Of<float>({1, 2, 1}, {3, 4})}),
                    {Tensor::Of<float>({1, 1, 1}, {143})}));
  EXPECT_TRUE(FailsWith(model(28), kInvalid, "rank 2"));
}

TEST(OnnxGraph, GemmOfOpset29TakesARankThatIsKnownOnlyAtRunTime) {
  const std::string model =
      XToY(OnnxInitializer("c", FloatList({5})) +
               OnnxInitializer("w", Tensor::Of<float>({1, 2}, {1, 10})) +
               OnnxNode("Gemm", {"x", "w", "c"}, {"y"}, "attribute { name: 'transB' i: 1 }"),
           "", 29);
  EXPECT_TRUE(Gives(RunModel(model, {Tensor::Of<float>({2, 1, 2}, {3, 4, 1, 2})}),
                    {Tensor::Of<float>({2, 1, 1}, {48, 26})}));
  EXPECT_TRUE(Gives(RunModel(model, {Tensor::Of<float>({1, 2}, {3, 4})}),
                    {Tensor::Of<float>({1, 1}, {48})}));
}

TEST(OnnxGraph, KeepsUnknownOperatorsAndBlamesThem) {
  const std::string nodes =
      OnnxNode("Warp", {"x"}, {"w"}, "domain: 'acme' attribute { name: 'k' i: 7 }") +
      OnnxNode("Neg", {"w"}, {"y"});
  const std::string opset = "opset_import { domain: 'acme' version: 3 }";
  EXPECT_TRUE(FailsWith(XToY(nodes, opset), kUnsupported, "node 'w' (acme::Warp)"));

  const std::string declared =
      XToY(nodes + "value_info { name: 'w' type { tensor_type { elem_type: 6 } } }", opset);
  const Model model = Import(declared).value();
  const Node& warp = *model.graph.first();
  EXPECT_EQ(warp.op, "acme::Warp");
  EXPECT_EQ(warp.version, 3);
  EXPECT_EQ(warp.attributes.Int("k"), 7);
  EXPECT_EQ(warp.output()->type, kInt32);
  EXPECT_TRUE(IsRefused(RunModel(declared, {FloatList({1})}), "acme::Warp"));
}

TEST(OnnxFunction, PassesAttributesThroughCallsAndFallsBackToDefaults) {
  const std::string functions =
      LocalFunction("Leak", "attribute_proto { name: 'slope' f: 0.5 } " +
                                OnnxNode("LeakyRelu", {"a"}, {"r"},
                                         "attribute { name: 'alpha' ref_attr_name: 'slope' }")) +
      LocalFunction("Outer",
                    CallOf("Leak", {"a"}, "r", "attribute { name: 'slope' ref_attr_name: 's' }"));
  const auto run = [&](const std::string& attribute) {
    return RunModel(XToY(CallOf("Outer", {"x"}, "y", attribute), functions), {FloatList({-8})});
  };
  EXPECT_TRUE(Gives(run("attribute { name: 's' f: 0.25 }"), {FloatList({-2})}));
  EXPECT_TRUE(Gives(run(""), {FloatList({-4})}));
}

TEST(OnnxFunction, HasItsOwnOpsetsNamesAndOptionalInputs) {
  const std::string functions =
      LocalFunction("Old", "opset_import { version: 6 } " +
                               OnnxNode("Clip", {"a"}, {"r"}, "attribute { name: 'max' f: 1 }")) +
      LocalFunction("New", OnnxNode("Clip", {"a", "b"}, {"x"}) + OnnxNode("Neg", {"x"}, {"r"}));
  const std::string model = XToY(CallOf("Old", {"x"}, "a") + CallOf("New", {"a"}, "y"), functions);
  EXPECT_TRUE(Gives(RunModel(model, {FloatList({-3, 3})}), {FloatList({3, -1})}));
}

TEST(OnnxFunction, RefusesBadCalls) {
  const std::string call = CallOf("F", {"x"}, "y");
  const std::string negates = LocalFunction("F", OnnxNode("Neg", {"a"}, {"r"}));
  EXPECT_TRUE(FailsWith(XToY(call, LocalFunction("F", CallOf("G", {"a"}, "r")) +
                                       LocalFunction("G", CallOf("F", {"a"}, "r"))),
                        kInvalid, "calls itself"));
  EXPECT_TRUE(FailsWith(XToY(call, negates + negates), kInvalid, "'F' is defined twice"));
  EXPECT_TRUE(FailsWith(XToY(CallOf("F", {"x", "x", "x"}, "y"), negates), kInvalid, "3 inputs"));
  EXPECT_TRUE(FailsWith(XToY(call, LocalFunction("F", OnnxNode("Neg", {"x"}, {"r"}))), kInvalid,
                        "node 'y/r' (Neg): 'x' is not defined"));
}

// Each function calls the next `width` times.
std::string Tower(int height, int width) {
  std::string functions = LocalFunction(Cat("F", height), OnnxNode("Neg", {"a"}, {"r"}));
  for (int level = 0; level < height; ++level) {
    std::string body = CallOf(Cat("F", level + 1), {"a"}, "r");
    for (int call = 1; call < width; ++call) body += CallOf(Cat("F", level + 1), {"a"}, Cat(call));
    functions += LocalFunction(Cat("F", level), body);
  }
  return XToY(CallOf("F0", {"x"}, "y"), functions);
}

TEST(OnnxFunction, LimitsDepthAndGrowth) {
  EXPECT_TRUE(Import(Tower(10, 2)).ok());
  EXPECT_TRUE(FailsWith(Tower(1000, 1), kOverLimit, "deep"));
  EXPECT_TRUE(FailsWith(Tower(40, 2), kOverLimit, "expands"));
}

}  // namespace
}  // namespace nnmux::testing
