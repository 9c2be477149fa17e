// Whole graphs: random ones against the scalar reference, and real models against the CPU backend.
#include <gmock/gmock.h>

#include <fstream>
#include <sstream>

#include "backends/cpu/optimize.h"
#include "backends/placement.h"
#include "graph/import/import.h"
#include "tests/opencl/opened.h"
#include "tests/support/onnx_text.h"
#include "tests/support/random_graph.h"

namespace nnmux::testing {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;
using enum ElementType;

const Opened& Usual() {
  static const auto* const kOpened = new Opened;
  return *kOpened;
}

// As `--device opencl,cpu` does.
RunOptions WithCpu(const Opened& opened, Placement& placement) {
  return {.compile = [&](Graph graph,
                         const Backend& cpu) -> absl::StatusOr<std::shared_ptr<const Executable>> {
    NNMUX_RETURN_IF_ERROR(RewriteForAnyBackend(graph));
    const Backend* const backends[] = {&opened.backend(), &cpu};
    NNMUX_ASSIGN_OR_RETURN(PlacedExecutable placed, Place(graph, backends, nullptr));
    placement = placed.placement;
    return placed.executable;
  }};
}

TEST(OpenclGraphsTest, RandomGraphsAgreeWithTheReference) {
  constexpr uint32_t kGraphs = 400;
  uint32_t whole = 0;
  for (uint32_t seed = 1; seed <= kGraphs; ++seed) {
    const Recipe recipe = RandomGraph(seed);
    for (const bool with_shapes : {true, false}) {
      Placement placement;
      RunOptions options = WithCpu(Usual(), placement);
      options.repeats = 2;  // The second run shows what the first left behind.
      ASSERT_TRUE(Gives(RunGraph(recipe.Build(with_shapes).value(), recipe.Inputs(), options),
                        recipe.ExpectedOutputs(), 1e-4, 1e-4))
          << "seed " << seed << ", with shapes: " << with_shapes << "\n"
          << recipe.ToString();
      ASSERT_THAT(placement.notes, ElementsAre()) << "seed " << seed;
      whole += placement.DeviceList() == "opencl" ? 1 : 0;
    }
  }
  EXPECT_GT(whole, kGraphs * 3 / 2);
}

TEST(OpenclGraphsTest, ABlockIsFusedAndKeepsItsChannelsLast) {
  std::mt19937 random(1);
  const auto build = [](Builder& builder, const Values& inputs) -> Values {
    std::mt19937 fixed(2);
    const auto conv = [&](Value* x, int64_t depth, int64_t groups) {
      Value* weights = builder.Constant(RandomTensor(fixed, kFloat32, {8, depth, 3, 3}));
      return builder.Op("Conv", {x, weights}, {{"group", groups}, {"pads", Ints{1, 1, 1, 1}}});
    };
    Value* stem = builder.Op("HardSwish", {conv(inputs[0], 3, 1)});
    Value* sum = builder.Op("Tanh", {builder.Op("Add", {conv(stem, 1, 8), stem})});
    Value* size = builder.Op("Abs", {sum});
    Value* ratio = builder.Op("Div", {builder.Op("Neg", {size}), builder.Op("Exp", {size})});
    return {builder.Op("Sub", {sum, ratio})};
  };
  const Tensors inputs = {RandomTensor(random, kFloat32, {1, 3, 9, 9})};
  std::vector<StepReport> profile;
  EXPECT_TRUE(Gives(RunBuilt(build, inputs, Usual().Options(&profile)),
                    RunBuilt(build, inputs).value(), 1e-5));
  std::vector<std::string> ops;
  for (const StepReport& step : profile) {
    ops.push_back(step.op);
    EXPECT_GT(step.nanoseconds, 0);
    EXPECT_EQ(step.calls, 1);
  }
  EXPECT_THAT(ops, ElementsAre("nnmux::Conv", "nnmux::Conv", "nnmux::Elementwise", "Transpose"));
}

TEST(OpenclGraphsTest, OutputsMayBeInputsConstantsOrRepeated) {
  const auto build = [](Builder& builder, const Values& inputs) -> Values {
    Value* negated = builder.Op("Neg", {inputs[0]});
    return {negated,
            inputs[0],
            builder.Scalar(kFloat32, 5),
            negated,
            builder.Op("Flatten", {negated}),
            builder.Op("Abs", {inputs[1]})};
  };
  const Tensors inputs = {Tensor::Of<float>({1, 1, 3}, {1, 2, 3}), Tensor::Of<float>({0, 2}, {}),
                          Tensor::Scalar<int64_t>(1)};
  EXPECT_TRUE(
      Gives(RunBuilt(build, inputs, Usual().Options()), RunBuilt(build, inputs).value(), 0));
}

TEST(OpenclGraphsTest, EachDeclinedNodeHasAReason) {
  Graph graph;
  Builder builder(graph);
  Value* x = graph.AddInput("x", kFloat32);
  Value* integers = graph.AddInput("integers", kInt64);
  builder.Op("Relu", {x});
  builder.Op("Hardmax", {x});
  builder.Op("Transpose", {integers});
  builder.Op("Reshape", {x, integers});
  builder.Op("Gather", {x, integers});
  builder.Op("Conv", {x, x});
  builder.Op("MaxPool", {x}, {{"kernel_shape", Ints{2, 2, 2}}});
  builder.Op("MaxPool", {x}, {{"kernel_shape", Ints{2}}, {"strides", Ints{1 << 30}}});
  graph.AddOutput(builder.Add({"MaxPool", {{"kernel_shape", Ints{2}}}}, {x}, 2)[1]);
  ASSERT_TRUE(builder.ok()) << builder.status();
  const std::vector<absl::Status> answers = Usual().backend().Supports(graph).value();
  std::vector<std::string> reasons;
  reasons.reserve(answers.size());
  for (const absl::Status& answer : answers) reasons.emplace_back(answer.message());
  EXPECT_THAT(reasons,
              ElementsAre("", HasSubstr("no OpenCL kernel"), HasSubstr("input 0 is int64"),
                          HasSubstr("input 1 is computed"), HasSubstr("input 1 is computed"),
                          HasSubstr("window is not known"), HasSubstr("3 axes"),
                          HasSubstr("'strides'"), HasSubstr("output 1 is int64")));
  EXPECT_TRUE(absl::IsUnimplemented(Usual().backend().Compile(std::move(graph)).status()));
}

TEST(OpenclGraphsTest, ArithmeticOnShapesIsTakenIfItStaysWithItsUsers) {
  for (const bool is_parted : {false, true}) {
    const auto build = [&](Builder& builder, const Values& inputs) -> Values {
      Value* x = builder.Op("Hardmax", {inputs[0]});
      Value* batch = builder.Op("Shape", {x}, {{"end", 1}});
      Value* pooled = builder.Op("GlobalAveragePool", {x});
      if (is_parted) pooled = builder.Op("Sinh", {pooled});
      Value* shape = builder.Op("Concat", {batch, builder.Int64s({-1})}, {{"axis", 0}});
      return {builder.Op("Reshape", {pooled, shape})};
    };
    std::mt19937 random(1);
    const Tensors inputs = {RandomTensor(random, kFloat32, {2, 3, 4, 5})};
    std::vector<std::string> declined;
    const auto compile = [&](Graph graph, const Backend& cpu) {
      const std::vector<absl::Status> answers = Usual().backend().Supports(graph).value();
      for (size_t index = 0; index < answers.size(); ++index) {
        if (!answers[index].ok()) declined.push_back(graph.Nodes()[index]->op);
      }
      return cpu.Compile(std::move(graph));
    };
    ASSERT_TRUE(RunBuilt(build, inputs, {.compile = compile}).ok());
    const std::vector<std::string> parted = {"Hardmax", "Shape", "Sinh", "Concat", "Reshape"};
    EXPECT_EQ(declined, is_parted ? parted : std::vector<std::string>{"Hardmax"});
  }
}

TEST(OpenclGraphsTest, AClassifierWithADynamicBatchRunsWholly) {
  const auto build = [](Builder& builder, const Values& inputs) -> Values {
    Value* batch = builder.Op("Shape", {inputs[0]}, {{"end", 1}});
    Value* shape = builder.Op("Concat", {batch, builder.Int64s({-1})}, {{"axis", 0}});
    return {builder.Op("Reshape", {builder.Op("GlobalAveragePool", inputs), shape})};
  };
  std::mt19937 random(1);
  const Tensors inputs = {RandomTensor(random, kFloat32, {2, 3, 4, 5})};
  EXPECT_TRUE(Gives(RunBuilt(build, inputs, Usual().Options()), RunBuilt(build, inputs).value()));
}

struct ModelCase {
  std::string file;
  Shape input;
  bool runs_wholly;
};
void PrintTo(const ModelCase& model, std::ostream* out) { *out << model.file; }

class OpenclModelTest : public ::testing::TestWithParam<ModelCase> {};

TEST_P(OpenclModelTest, GivesTheAnswersOfTheCpu) {
  std::ifstream file(Cat(NNMUX_SHARED_MODELS, "/", GetParam().file), std::ios::binary);
  if (!file) GTEST_SKIP() << "there is no " << GetParam().file << " in " << NNMUX_SHARED_MODELS;
  std::ostringstream bytes;
  bytes << file.rdbuf();
  const Model model = ImportModel(AsBytes(bytes.str()), nullptr).value();
  std::mt19937 random(1);
  const ElementType type = model.inputs[0].type;
  const Tensors inputs = {RandomTensor(random, type, GetParam().input, 0, IsFloat(type) ? 1 : 255)};
  Placement placement;
  EXPECT_TRUE(Gives(RunGraph(model.graph.Clone(), inputs, WithCpu(Usual(), placement)),
                    RunGraph(model.graph.Clone(), inputs).value(), 1e-4));
  EXPECT_EQ(placement.DeviceList(), GetParam().runs_wholly ? "opencl" : "opencl,cpu");
}

INSTANTIATE_TEST_SUITE_P(
    , OpenclModelTest,
    ::testing::Values(ModelCase{"ultraface_rfb320.onnx", {1, 3, 240, 320}, true},
                      ModelCase{"fastestdet.onnx", {1, 3, 352, 352}, true},
                      ModelCase{"resnet_cifar_f32.tflite", {1, 32, 32, 3}, true},
                      ModelCase{"anomaly_f32.tflite", {1, 640}, true},
                      ModelCase{"magika_v3_3.onnx", {2, 2048}, false}));

}  // namespace
}  // namespace nnmux::testing
